"""Each format as its programs and people save it, and what is refused."""

import io
import pickle
import struct
import zipfile

import numpy as np
import pytest

from pointmac_ros import InputError
from pointmac_ros.formats.clouds import read_scan
from pointmac_ros.formats.records import vectors
from pointmac_ros.formats.scan import MOST_FILE_BYTES, Layout

pytest.importorskip("pypcd4", reason="reading files needs the tools extra")

POINTS = np.array([[1.5, -2.25, 3], [4, 5.5, -0.125]])
LABELLED = np.c_[POINTS, [7, 8]]
PCD = (
    "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 2\nHEIGHT 1\nPOINTS 2\nDATA binary\n"
)


def read(folder, name, content, **layout):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_scan(folder / name, Layout(**layout))


def saved(save, *arrays, **named):
    save(content := io.BytesIO(), *arrays, **named)
    return content.getvalue()


def ply(form="ascii", count=2, rest=""):
    properties = "".join(f"property float {name}\n" for name in [*"xyz", "scalar_Label"])
    return f"ply\nformat {form} 1.0\nelement vertex {count}\n{properties}{rest}end_header\n"


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2.25 3\n4 5.5 -0.125",
        "\ufeff1.5,-2.25,3\r\n\r\n4,5.5,-0.125\r\n,,\r\n",
        "1.5\t-2.25\t3\r4\t5.5\t-1.25E-1\r",
        "//X Y Z R G B Nx\n2\n1.5 -2.25 3 0 0 255 1\n4 5.5 -0.125 9 9 9 0\n",
        "Scan 12 of 2024;;\n;;\nX;Y;Z\n1,5;-2,25;3\n4;5,5;−0,125\n",
        "Scan of room 3, 2024\n1,5 -2,25 3\n# a remark\n  4   5,5  -0,125 \n",
        'sep=,\n"x","y","z"\n"1,5","-2,25","3"\n"4","5,5","-0,125"\n',
        'Name, Z, Y, X\n"a, b", 3, -2.25, 1.5\n5" pipe, -0.125, 5.5, 4\n',
        ",x,y,z\n0,1.5,-2.25,3\n1,4,5.5,-0.125\n",
        ";1,5;-2,25;3;\n;4;5,5;-0,125;\n",
        "//X Y Z Scalar field\n1.5 -2.25 3 0\n4 5.5 -0.125 0\n",
        "# x y z\n1.5,-2.25,3\n4,5.5,-0.125\n",
        "Easting,Northing,Height\n1.5,-2.25,3\n4,5.5,-0.125\n",
        '"t","Points:0","Points:1","Points:2"\n0,1.5,-2.25,3\n0,4,5.5,-0.125\n',
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    scan = read(tmp_path, "cloud.CSV", text)
    assert (vectors(scan.records).tolist(), scan.records.dtype.names) == (
        POINTS.tolist(),
        (*"xyz",),
    )


@pytest.mark.parametrize(
    ("name", "content", "layout"),
    [
        ("a.txt", "x y z Cluster_ID\n1.5 -2.25 3 7.000\n4 5.5 -0.125 8.000\n", {}),
        ("a.txt", "x,y,z,Part\n1.5,-2.25,3,7\n4,5.5,-0.125,8\n", {"label_field": "part"}),
        ("a.xyz", "A 7 1.5 -2.25 3\nB 8 4 5.5 -0.125\n", {"columns": ("id", "label", *"xyz")}),
        ("a.ply", (ply() + "1.5 -2.25 3 7 \n\n4\t5.5 -0.125 8\n").replace("\n", "\r\n"), {}),
        ("a.ply", ply("binary_big_endian").encode() + LABELLED.astype(">f4").tobytes(), {}),
        (
            "a.ply",
            ply("binary_little_endian", rest="element face 0\n").encode()
            + LABELLED.astype("<f4").tobytes(),
            {},
        ),
        ("a.npy", saved(np.save, LABELLED), {"columns": (*"xyz", "label")}),
        ("a.npy", saved(np.save, np.rec.fromarrays(LABELLED.T, names="X,Y,Z,label")), {}),
        ("a.npz", saved(np.savez_compressed, points=POINTS, labels=[7, 8], label="mug"), {}),
        ("a.npz", saved(np.savez, **dict(zip([*"xyz", "label"], LABELLED.T, strict=True))), {}),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 8 else "",
)
def test_labelled_files(tmp_path, name, content, layout):
    records = read(tmp_path, name, content, **layout).records
    assert np.c_[vectors(records), records["label"]].tolist() == LABELLED.tolist()


@pytest.mark.parametrize("cell", ["", "n/a", "#N/A", "NaN"])
def test_a_missing_value_costs_only_its_point(tmp_path, cell):
    points = vectors(read(tmp_path, "a.csv", f"{cell},0,0\n1.5,-2.25,3\n4,5.5,-0.125\n").records)
    assert points[np.isfinite(points).all(1)].tolist() == POINTS.tolist()


def test_a_header_gives_the_units(tmp_path):
    assert read(tmp_path, "a.txt", "X (mm) Y (mm) Z (mm)\n1 2 3\n").units == "mm"


def test_an_array_may_have_a_point_in_each_column_or_pixel(tmp_path):
    points = np.arange(120.0).reshape(40, 3)
    for array in (points.T, points.reshape(5, 8, 3)):
        assert (vectors(read(tmp_path, "a.npy", saved(np.save, array)).records) == points).all()


@pytest.mark.parametrize(("name", "width"), [("a.bin", 4), ("a.pcd.bin", 5), ("renamed.bin", 5)])
def test_sweeps_whose_size_suits_both_layouts(tmp_path, name, width):
    rng = np.random.default_rng(0)
    rows = np.c_[rng.normal(0, 9, (20, 3)), rng.random(20), np.arange(20)][:, :width].astype("<f4")
    scan = read(tmp_path, name, rows.tobytes())
    assert (vectors(scan.records).tolist(), scan.up.tolist()) == (rows[:, :3].tolist(), [0, 0, 1])


def packed(points, unpacked):
    header = PCD.replace("binary", "binary_compressed").replace(" 2\n", f" {points}\n")
    return header.encode() + struct.pack("<II", 4, unpacked) + b"\xff" * 4


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "x,y,z\n1,2,3\n1,two,3\n", "line 3 has 'two'"),
        ("a.csv", "about 1,2,3\n1,2,3\n", "line 1 has 'about 1'"),
        ("a.csv", "x,y,z\n1,2,3\n#DIV/0!,2,3\n", "line 3 has '#DIV/0!'"),
        ("a.csv", "x,y,z\n", "no row of numbers follows"),
        ("a.xyz", "1 two 3\n1 2 3\n", "line 1 has 'two'"),
        ("a.xyz", "1 2 3 4\n1 2 3\n", "line 2 has 3 values, where 4"),
        ("a.csv", "x,y,z\n1,5,2,5,3,5\n", "line 2 has 6 values, where 3"),
        ("a.csv", "x;y;z\n1.234,5;2;3\n", "'1.234,5'"),
        ("a.csv", "x;y;z\n1,234;2;3\n0.5;2;3\n", "may group thousands"),
        ("a.csv", "x,y,depth\n1,2,3\n", "no field named z"),
        ("a.csv", "x,y,z,X\n1,2,3,4\n", "x appears twice"),
        ("a.csv", "time,east,north,up\n1,2,3,4\n", "which columns are x, y and z"),
        ("a.csv", "".join(f"{n},0.5,2,3\n" for n in range(12)), "counts the rows"),
        ("a.pts", "3\n1 2 3\n", "promises 3 points, but holds 1"),
        ("a.txt", "1 2 3\n".encode("utf-16"), "not UTF-8"),
        ("a.txt", "1 " * 40_000, "a line past the limit"),
        ("a.ply", ply() + "1 " * 40_000, "a line past the limit"),
        ("a.pcd", PCD.replace("binary", "ascii") + "1 " * 40_000, "a line past the limit"),
        ("a.txt", "Dear reader\n", "no text cloud"),
        ("a.ply", ply(count=3) + "1 2 3 4\n", "promises 3 points, but holds 1"),
        ("a.ply", ply("binary_little_endian") + "1234", "promises 2 points, but holds 0"),
        ("a.ply", ply(count=10**12), "the limit is 10000000"),
        ("a.ply", ply(rest="property list uchar int a\n"), "is not one number"),
        ("a.ply", ply(rest="property \x1b[2J a\n"), r"property \\x1b\[2j a is"),
        ("a.ply", ply() + "1 2 3\n1 2 3 4\n", "3 were found at row 1$"),
        ("a.ply", "solid cube\n", "no end_header"),
        ("a.pcd", PCD + "short", "cut short: it holds 5 of 24"),
        ("a.pcd", PCD.replace("POINTS 2", "POINTS 4000000000"), "the limit is 10000000"),
        ("a.pcd", PCD.replace("COUNT 1 1 1", "COUNT 1 1 999999999"), "values a point"),
        ("a.pcd", PCD.replace("SIZE 4 4 4", "SIZE 4 4 3"), "unknown type F3"),
        ("a.pcd", PCD.replace("SIZE 4 4 4", "SIZE 4 4"), "differ in length"),
        ("a.pcd", packed(2, 2**32 - 1), "unpacks to 4294967295 bytes"),
        ("a.pcd", packed(2, 24), "cannot be read as PCD"),
        ("a.npy", saved(np.save, np.zeros((5, 2))), r"shape \(5, 2\)"),
        ("a.npy", saved(np.save, np.zeros((5, 3), complex)), "must hold one number"),
        ("a.npy", saved(np.save, np.zeros((5, 3)))[:-8], "cannot be read as NPY"),
        ("a.npz", saved(np.savez, a=POINTS, b=POINTS), "no array named points"),
        ("a.npz", saved(np.savez, points=POINTS, labels=[1]), "each of 2 points"),
        ("a.npz", saved(np.savez, points=POINTS, up=[1]), "up must be 3 numbers"),
        ("a.bin", bytes(18), "not whole rows"),
        ("a.bin", np.linspace(-1, 1, 24, dtype="f4").tobytes(), "neither KITTI's"),
        ("a.xlsx", "PK", "save the sheet as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 8 else "",
)
def test_a_wrong_file_is_refused_in_one_line_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path, name, content)
    assert str(refusal.value).startswith(str(tmp_path / name))
    assert "\n" not in str(refusal.value)


class Witness:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.mkdir, ()


def test_nothing_is_unpickled(tmp_path):
    witness = Witness(tmp_path / "unpickled")
    for name, content in [
        ("a.npy", pickle.dumps(witness)),
        ("a.npy", saved(np.save, np.array([witness]))),
        ("a.npz", saved(np.savez, points=np.array([witness]))),
    ]:
        with pytest.raises(InputError, match="cannot be read"):
            read(tmp_path, name, content)
    assert not witness.path.exists()


def test_files_past_a_limit_are_refused(tmp_path):
    for name, size in [("big.ply", MOST_FILE_BYTES + 1), ("big.bin", 16 * 10_000_001)]:
        with (tmp_path / name).open("wb") as file:
            file.truncate(size)  # sparse
    (tmp_path / "big.xyz").write_bytes(b"1 2 3\n" + b"\n" * 10_002_000)
    np.lib.format.open_memmap(tmp_path / "big.npy", "w+", "u1", (10_000_001, 3)).flush()
    with zipfile.ZipFile(tmp_path / "big.npz", "w") as archive:
        archive.writestr("points.npy", b"")
        archive.infolist()[0].file_size = MOST_FILE_BYTES + 1
    for suffix in ("ply", "bin", "xyz", "npy", "npz"):
        with pytest.raises(InputError, match="limit"):
            read_scan(tmp_path / f"big.{suffix}")

"""The sizes of the network and how it adapts. Stored in every checkpoint."""

from dataclasses import dataclass, fields

from pointmac_ros.errors import InputError

PRESETS = ("shipped", "paper", "static", "pcn")
"""`static` is the same network trained with no thought of adaptation, and `pcn` the baseline."""


@dataclass(frozen=True)
class ModelConfig:
    preset: str = "shipped"
    canonical: bool = False
    """Whether it was trained on a benchmark, whose objects come posed and scaled."""
    reads_frame: bool = False
    """Whether it looks at the frame round the object."""
    reads_reference: bool = False
    """Whether its steps can draw on the surface of a similar object."""

    points: int = 512
    """Points that the network sees of each object."""
    tokens: int = 64
    """Neighbourhoods that the encoder summarises them in."""
    neighbours: int = 16
    width: int = 128
    heads: int = 4
    encoder_blocks: int = 4
    decoder_blocks: int = 4
    anchors: int = 64
    """Places on the whole surface that the decoder reasons about."""
    patches_per_anchor: int = 2
    aux_tokens: int = 16
    """N, the Token Synergy Integrator's token count."""
    aux_width: int = 64
    """d, its token width."""
    steps: int = 3
    """K, the adaptation steps taken unless the caller says otherwise."""
    step_size: float = 0.05
    """η of the `paper` preset. The shipped one learns its steps."""

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise InputError(f"preset must be one of {', '.join(PRESETS)}")
        if {type(self.canonical), type(self.reads_frame), type(self.reads_reference)} != {bool}:
            raise InputError("canonical, reads_frame and reads_reference must be booleans")
        for name in (field.name for field in fields(self) if field.type in (int, float)):
            value = getattr(self, name)
            kinds = (int, float) if name == "step_size" else (int,)
            least = 0 if name in ("steps", "step_size") else 1
            if type(value) not in kinds or not least <= value <= 4096:
                raise InputError(f"{name} must be a number from {least} to 4096, not {value!r}")
        if self.width % self.heads or self.aux_width % self.heads:
            raise InputError(f"heads ({self.heads}) must divide width and aux_width")
        if max(self.tokens, self.neighbours, self.aux_tokens) > self.points:
            raise InputError(f"tokens and neighbours cannot outnumber points ({self.points})")

    @property
    def adapts(self) -> bool:
        return self.preset in ("shipped", "paper")

    @property
    def least_weights(self) -> int:
        """A floor on the network's size, from its largest layers."""
        blocks = 10 * self.width**2 * (self.encoder_blocks + self.decoder_blocks)
        return blocks + 2 * self.aux_width**2 * self.aux_tokens * self.adapts

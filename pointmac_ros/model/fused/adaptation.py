"""Algorithm 1 for one object. It always has an answer, and each step may improve that."""

import numpy as np
import torch

from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.model.adaptation import FARTHEST_MOVE, SPARE_MISFIT
from pointmac_ros.model.auxiliary import Corruption
from pointmac_ros.model.fused.auxiliary import BiAux
from pointmac_ros.model.fused.consistency import Comparison, Consistency
from pointmac_ros.model.fused.decoder import Decoder
from pointmac_ros.model.fused.encoder import Encoder, Features, Scan
from pointmac_ros.model.fused.matrices import matrix_of, times
from pointmac_ros.model.network import GuidedPointMAC


class FusedNetwork:
    """A copy of the weights, which any number of threads may share."""

    def __init__(self, twin: GuidedPointMAC) -> None:
        corruption, rule = Corruption.fixed(twin.config, torch.device("cpu")), twin.step_rule
        self.encoder, self.decoder = Encoder(twin.trunk, twin.tail), Decoder(twin.decoder)
        weights = (twin.log_auxiliary_weight.exp() * twin.bi_aux.weights()).tolist()
        self.bi_aux = BiAux(twin.bi_aux, corruption.mask, weights)
        self.consistency = Consistency(twin.consistency)
        self.noise, self.offset_shape = matrix_of(corruption.noise.T), twin.tail.offset_shape
        self._rows = matrix_of((torch.eye(len(rule.rows)) + rule.rows) * rule.rates_by_row())
        self._columns = matrix_of(torch.eye(len(rule.columns)) + rule.columns)
        self._longest = rule.log_longest.exp().item()

    def step_for(self, gradient: Floats) -> Floats:
        step = times(times(self._rows, gradient), self._columns)
        return step * (1 + float(np.square(step).sum()) / self._longest**2) ** -0.5


class _Decoding:
    """The surface for some offsets, with all that a step from there needs: a few megabytes."""

    def __init__(self, network: FusedNetwork, scan: Scan, clean: Features, offsets: Floats) -> None:
        self.tokens, self.tokens_back = network.encoder.tokens(clean, offsets)
        coefficients, self.back = network.decoder(scan, clean.centres, self.tokens)
        self.compared = Comparison(scan, coefficients)


class FusedAdaptation:
    """Making one encodes and decodes. `offsets` is where the object last ended, if anywhere."""

    def __init__(self, network: FusedNetwork, scan: Scan, offsets: Floats | None) -> None:
        self._network, self._scan = network, scan
        self._clean = network.encoder.encode(scan)
        self._noisy: Features | None = None
        self._decoding: _Decoding | None = None
        self._move_to(np.zeros(network.offset_shape, np.float32))
        self._unadapted = self._current
        if offsets is not None and offsets.any():
            self._move_to(offsets.astype(np.float32).reshape(network.offset_shape))

    @property
    def misfit(self) -> float:
        """Of the newest surface, in object sizes."""
        return self._current.misfit

    def rest(self) -> None:
        """Give up the memory that would spare the next step one decoding."""
        self._decoding = None

    def step(self) -> None:
        network, scan, offsets = self._network, self._scan, self._offsets
        if self._noisy is None:
            self._noisy = network.encoder.encode(scan._replace(points=scan.points + network.noise))
        noisy_tokens, noisy_back = network.encoder.tokens(self._noisy, offsets)
        of_noisy = network.bi_aux.denoising_gradient(scan.points, self._noisy.centres, noisy_tokens)
        gradient = self._clean_gradient() + noisy_back(of_noisy)
        self._move_to(offsets - network.step_for(gradient))

    def answer(self, guarded: bool = True) -> tuple[Floats, Floats]:
        """Coefficients and offsets: the unadapted ones if the steps diverged or fit worse."""
        before, after = self._unadapted, self._current
        moved = lengths((after.coefficients - before.coefficients)[:, 0, :3]).mean()
        worst = before.misfit + SPARE_MISFIT * self._scan.has_reference
        if not guarded or (moved < FARTHEST_MOVE and after.misfit <= worst):
            return after.coefficients, self._offsets.ravel()
        return before.coefficients, np.zeros(self._offsets.size, np.float32)

    def _clean_gradient(self) -> Floats:
        network, scan = self._network, self._scan
        decoding = self._decoding or _Decoding(network, scan, self._clean, self._offsets)
        self.rest()  # so that the next decoding reuses this one's memory, which is in the cache
        of_tokens = decoding.back(network.consistency.gradient(decoding.compared))
        rebuilding = network.bi_aux.reconstruction_gradient(scan.points, decoding.tokens)
        return decoding.tokens_back(of_tokens + rebuilding)

    def _move_to(self, offsets: Floats) -> None:
        self._decoding = _Decoding(self._network, self._scan, self._clean, offsets)
        self._offsets, self._current = offsets, self._decoding.compared

"""The shape of a spectral network, as plain data that needs no torch."""

from dataclasses import dataclass
from typing import Literal

Activation = Literal["relu", "leaky-relu", "elu", "sigmoid", "tanh"]
Initialisation = Literal["msra", "xavier", "uniform"]

LEAKY_SLOPE = 0.01


@dataclass(frozen=True)
class Convolution1D:
    """A convolution, then BatchNorm and max pooling (size 2, rounding up) if asked, then the activation."""

    channels: int
    kernel: int
    stride: int = 1
    padding: int = 0  # zeros at each end
    batch_norm: bool = False
    pool: bool = False

    def convolved_length(self, length: int) -> int:
        return (length + 2 * self.padding - self.kernel) // self.stride + 1

    def output_length(self, length: int) -> int:
        convolved = self.convolved_length(length)
        return (convolved + 1) // 2 if self.pool else convolved


@dataclass(frozen=True, kw_only=True)
class Layout:
    length: int  # of the input
    squeeze: bool = False  # the spectrum is laid on only those points of the input that are read
    input_norm: bool = False
    blocks: tuple[Convolution1D, ...] = ()
    hidden: tuple[int, ...]  # units of the dense layers before the classification layer
    activation: Activation
    initialisation: Initialisation
    dropout: float

    def lengths(self) -> list[int]:
        """Of the input, then of each block's output."""
        lengths = [self.length]
        for block in self.blocks:
            lengths.append(block.output_length(lengths[-1]))
        return lengths

    def lengths_read(self) -> list[int]:
        """`lengths`, without the last positions that unpadded strides drop on the way to the classes."""
        lengths = self.lengths()
        if any(block.pool or block.padding for block in self.blocks):
            return lengths
        return [points_read(self.blocks[at:], lengths[-1]) for at in range(len(lengths))]

    @property
    def points(self) -> int:
        """What a spectrum is resampled to."""
        return self.lengths_read()[0] if self.squeeze else self.length

    def values_held(self) -> int:
        """Outputs of all layers for one spectrum, which training keeps for the step back."""
        inputs = zip(self.blocks, self.lengths(), strict=False)
        convolved = sum(block.channels * block.convolved_length(length) for block, length in inputs)
        return self.length + convolved + sum(self.hidden)

    def flat_width(self) -> int:
        """Values that reach the first dense layer."""
        return self.lengths()[-1] * (self.blocks[-1].channels if self.blocks else 1)

    def weight_count(self) -> int:
        """Entries of the kernels and hidden matrices."""
        channels = [1, *(block.channels for block in self.blocks)]
        widths = [self.flat_width(), *self.hidden]
        kernels = sum(block.kernel * block.channels * channels[at] for at, block in enumerate(self.blocks))
        return kernels + sum(units * widths[at] for at, units in enumerate(self.hidden))


def points_read(blocks: tuple[Convolution1D, ...], outputs: int) -> int:
    """The input points that the first `outputs` positions of unpadded, unpooled blocks depend on."""
    for block in reversed(blocks):
        outputs = (outputs - 1) * block.stride + block.kernel
    return outputs

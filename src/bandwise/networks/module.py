"""The PyTorch module of every spectral network."""

from torch import Tensor, nn

from bandwise.networks.layers import ACTIVATIONS, ConvolutionBlock, Dense, initialise
from bandwise.networks.layout import Layout


class SpectralModule(nn.Module):
    """(n, points) spectra to (n, classes) scores."""

    def __init__(self, layout: Layout, classes: int) -> None:
        super().__init__()
        self.layout = layout
        channels = [1, *(block.channels for block in layout.blocks)]
        widths = [layout.flat_width(), *layout.hidden]
        self.input_norm = nn.BatchNorm1d(1) if layout.input_norm else None
        self.blocks = nn.Sequential(
            *(
                ConvolutionBlock(channels[at], block, layout.activation)
                for at, block in enumerate(layout.blocks)
            )
        )
        self.hidden = nn.ModuleList(Dense(widths[at], units) for at, units in enumerate(layout.hidden))
        self.activation = ACTIVATIONS[layout.activation]()
        self.dropout = nn.Dropout(layout.dropout)
        self.classifier = nn.Linear(widths[-1], classes)
        for layer in self.modules():
            if isinstance(layer, ConvolutionBlock | nn.Linear):
                initialise(layer.weight, layer.bias, layout.initialisation)

    def features(self, spectra: Tensor) -> Tensor:
        if self.input_norm:
            spectra = self.input_norm(spectra.unsqueeze(1)).squeeze(1)
        x = self.blocks(spectra.unsqueeze(2)).flatten(1)
        for layer in self.hidden:
            x = self.dropout(self.activation(layer(x)))
        return x

    def forward(self, spectra: Tensor) -> Tensor:
        return self.classifier(self.features(spectra))

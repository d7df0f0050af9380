"""What a fitted network adds to the training report."""

from typing import Any

from bandwise.networks.architectures import ConvolutionalNetwork
from bandwise.networks.weights import convolution_kernels, kernel_weights
from bandwise.report.network import convolutions_section, kernel_section, training_section
from bandwise.report.page import Section


def network_sections(network: Any) -> list[Section]:
    """For any estimator with a trained `module_` and its `history_`."""
    sections = [training_section(network.history_, parameter_count(network))]
    if isinstance(network, ConvolutionalNetwork):
        sections.append(convolutions_section(network.module_.layout))
    if convolution_kernels(network):
        sections.append(kernel_section(kernel_weights(network)))
    return sections


def parameter_count(network: Any) -> int:
    return sum(weights.numel() for weights in network.module_.parameters())

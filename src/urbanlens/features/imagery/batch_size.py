"""Estimate the batch size at which encoders can be trained within a GPU's memory."""

from collections.abc import Sequence

import torch

from urbanlens.features.imagery.encoders import Encoder

_MEMORY_FRACTION = 0.7  # This leaves room for fragmentation and the backward pass's temporaries.
_COPIES_PER_PARAMETER = 4  # the weight, its gradient, and Adam's two moments
_PROBE_BATCH_SIZE = 4
_MIN_BATCH_SIZE = 2


def fit_batch_size(encoders: Sequence[Encoder], max_batch_size: int) -> int:
    """Find the largest training batch that fits in the memory of a GPU.

    Each row has one image for each encoder. The budget is a fraction of the total memory, not of
    the free memory, so a resumed fit gets the same batch size.

    Args:
        encoders: The encoders to train together, all on one GPU.
        max_batch_size: The upper limit, in rows.

    Returns:
        A power of two that is at least 2.
    """
    total_bytes = torch.cuda.get_device_properties(encoders[0].device).total_memory
    parameter_bytes = sum(
        parameter.nbytes for encoder in encoders for parameter in encoder.parameters()
    )
    available_bytes = _MEMORY_FRACTION * total_bytes - _COPIES_PER_PARAMETER * parameter_bytes
    row_bytes = sum(_measure_activation_bytes(encoder) for encoder in encoders)
    batch_size = max(min(int(available_bytes / row_bytes), max_batch_size), _MIN_BATCH_SIZE)
    return 1 << (batch_size.bit_length() - 1)


def _measure_activation_bytes(encoder: Encoder) -> float:
    """Return the memory that a forward pass keeps for the backward pass, per image."""

    def measure_forward(image_count: int) -> int:
        shape = image_count, 3, encoder.metadata.size, encoder.metadata.size
        embeddings = encoder(torch.zeros(shape, dtype=torch.uint8, device=encoder.device))
        allocated_bytes = torch.cuda.memory_allocated(encoder.device)
        del embeddings  # It held the graph, and so the activations, until now.
        return allocated_bytes

    # The difference excludes what does not grow with the batch, such as bfloat16 weights.
    single_probe_bytes = measure_forward(_PROBE_BATCH_SIZE)
    double_probe_bytes = measure_forward(2 * _PROBE_BATCH_SIZE)
    return max((double_probe_bytes - single_probe_bytes) / _PROBE_BATCH_SIZE, 1)

"""Batches of images at an encoder's input size, prepared on worker threads ahead of the network."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from urbanlens.arrays import ImageArray
from urbanlens.features.imagery.resizing import resize_images
from urbanlens.modeling.hardware import prefetch_tensors, record_event
from urbanlens.parallel import WORKER_COUNT, split_chunks

_IMAGES_PER_CPU_JOB = 16
_IMAGES_PER_GPU_JOB = 256
_GPU_RESIZE_WORKER_COUNT = 2  # They only copy pixels and queue kernels.

_Job = TypeVar("_Job")
_Key = TypeVar("_Key")


class ImageBatch(NamedTuple, Generic[_Key]):
    """Resized images with their keys.

    Attributes:
        keys: The caller's identifier of each image.
        pixels: uint8, shape (len(keys), 3, size, size).
    """

    keys: list[_Key]
    pixels: Tensor


def load_image_batches(
    images: Iterable[tuple[_Key, ImageArray]], size: int, device: torch.device
) -> Iterator[ImageBatch[_Key]]:
    """Resize decoded images on worker threads.

    Args:
        images: Pairs of a key and a uint8 image of shape (3, height, width). The shapes may differ.
        size: Side length of the output, in pixels.
        device: The device that resizes and holds the batches.

    Returns:
        The batches, in the order of `images`.
    """

    def resize_job(job: list[tuple[_Key, ImageArray]]) -> ImageBatch[_Key]:
        pixels = resize_images([image for _, image in job], size, device)
        return ImageBatch([key for key, _ in job], pixels)

    if device.type == "cuda":
        jobs = split_chunks(images, _IMAGES_PER_GPU_JOB)
        return prefetch_batches(resize_job, jobs, device, _GPU_RESIZE_WORKER_COUNT)
    return prefetch_batches(resize_job, split_chunks(images, _IMAGES_PER_CPU_JOB), device)


def prefetch_batches(
    load_batch: Callable[[_Job], ImageBatch[_Key]],
    jobs: Iterable[_Job],
    device: torch.device,
    worker_count: int = WORKER_COUNT,
) -> Iterator[ImageBatch[_Key]]:
    """Run `load_batch` on worker threads, in order.

    On a GPU each worker has a CUDA stream, so its copies and kernels overlap the network's.

    Args:
        load_batch: Loads the batch of one job onto `device`.
        jobs: The inputs of `load_batch`.
        device: The device of the batches.
        worker_count: The number of threads.

    Yields:
        The batch of each job, ready for use on the caller's CUDA stream.
    """
    if device.type != "cuda":
        yield from prefetch_tensors(load_batch, jobs, worker_count)
        return
    worker = threading.local()

    def load_on_stream(job: _Job) -> ImageBatch[_Key]:
        if not hasattr(worker, "stream"):
            worker.stream = torch.cuda.Stream(device, priority=-1)  # type: ignore[no-untyped-call]
        with torch.cuda.stream(worker.stream):
            batch = load_batch(job)
            record_event().synchronize()
        return batch

    for batch in prefetch_tensors(load_on_stream, jobs, worker_count):
        # Otherwise the worker could reuse this memory before the consumer's stream has read it.
        batch.pixels.record_stream(torch.cuda.current_stream(device))
        yield batch


def rebatch(batches: Iterable[ImageBatch[_Key]], batch_size: int) -> Iterator[ImageBatch[_Key]]:
    """Regroup images into batches of one length, in order.

    Args:
        batches: Batches of any lengths.
        batch_size: The number of images in an output batch.

    Yields:
        Batches of `batch_size` images. The last may be smaller.
    """
    keys: list[_Key] = []
    parts: list[Tensor] = []
    for batch in batches:
        keys += batch.keys
        parts.append(batch.pixels)
        if len(keys) >= batch_size:
            pixels = torch.cat(parts)
            while len(keys) >= batch_size:
                yield ImageBatch(keys[:batch_size], pixels[:batch_size])
                keys = keys[batch_size:]
                pixels = pixels[batch_size:]
            parts = [pixels]
    if keys:
        yield ImageBatch(keys, torch.cat(parts))

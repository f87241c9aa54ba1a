"""Making batches ahead of the steps that use them."""

import shutil
import sys
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import joblib
import torch
from torch.utils.data import DataLoader, Dataset

from asrkit.training.course import Batch, Course
from asrkit.training.hardware import Hardware

Place = tuple[int, int]  # an epoch's number, and a batch's position in it
MOST_WORKERS = 12
BATCHES_PER_WORKER = 3  # in shared memory at once: two that wait, and one on its way out


class _Batches(Dataset):
    def __init__(self, course: Course, rounded: bool) -> None:
        self.epoch, self.rounded = lru_cache(2)(course.epoch), rounded

    def __getitem__(self, place: Place) -> Batch:
        return self.epoch(place[0]).load(place[1], self.rounded)


def count_workers(hardware: Hardware, largest: Batch) -> int:
    """How many processes should feed a GPU. Batches pass through /dev/shm, which containers keep small."""
    if sys.platform != "linux":  # elsewhere, forking is unsafe or absent
        return 0
    room = shutil.disk_usage("/dev/shm").free // sum(each.nbytes for each in largest.tensors)
    return min(min(joblib.cpu_count() - 1, room // BATCHES_PER_WORKER) // hardware.ranks, MOST_WORKERS)


def load_ahead(
    course: Course, places: Iterable[Place], rounded: bool, workers: int
) -> Generator[Batch, None, None]:
    """The batches at these places: the same ones from a thread as from `workers` processes."""
    batches = _Batches(course, rounded)
    if workers:
        yield from DataLoader(
            batches,
            batch_size=None,
            sampler=places,
            num_workers=workers,
            pin_memory=torch.cuda.is_available(),
            multiprocessing_context="fork",
            generator=torch.Generator(),  # or it would draw from the caller's random numbers
        )
        return
    with ThreadPoolExecutor(1) as pool:
        loading = None
        for place in places:
            loaded, loading = loading, pool.submit(batches.__getitem__, place)
            if loaded:
                yield loaded.result()
        if loading:
            yield loading.result()

from types import SimpleNamespace

import torch

from asrkit.config.overrides import plan_jobs
from asrkit.pipeline.prepare import prepare
from asrkit.training import loading
from asrkit.training.course import Batch
from asrkit.training.hardware import Hardware
from asrkit.training.speech import SpeechCourse
from asrkit.training.start import initial_model

CPU = Hardware(torch.device("cpu"))


def test_processes_and_a_thread_load_the_same_batches_in_order(tiny):
    config, sets, tokenizer, *_ = prepare(plan_jobs([*tiny, "augment=default"])[0].config, CPU)
    course = SpeechCourse(config, initial_model(config, tokenizer, sets["train"]), tokenizer, sets, CPU)
    places, random_state = [(0, 1), (0, 0), (1, 0), (1, 1), (1, 0)], torch.get_rng_state()
    expected = [course.epoch(number).load(position, True) for number, position in places]
    for workers in 0, 2:
        found = list(loading.load_ahead(course, iter(places), True, workers))
        torch.testing.assert_close(found, expected, atol=0, rtol=0)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_workers_fit_the_cores_and_a_containers_shared_memory(monkeypatch):
    def workers(megabytes, cores, ranks=1):
        monkeypatch.setattr(loading.shutil, "disk_usage", lambda _: SimpleNamespace(free=megabytes << 20))
        monkeypatch.setattr(loading.joblib, "cpu_count", lambda: cores)
        return loading.count_workers(Hardware(CPU.device, 0, ranks), Batch((torch.empty(4 << 20),), 0))

    assert [workers(64, 16), workers(32, 16), workers(9999, 4), workers(9999, 17, 4)] == [1, 0, 3, 4]

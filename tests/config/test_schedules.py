import pytest

from asrkit.config import OptimConfig
from asrkit.config.schedules import Schedule, learning_rate_scale


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0,0@0.20,0.3@0.50,0", {0.2: 0, 0.35: 0.15, 0.5: 0.3, 0.9: 0.06, 1: 0}),
        ("0.0,0.3,0.0", {0.25: 0.15, 0.5: 0.3}),
        ("0.0,0.5@0.25,0.0,0.6@0.75,0.0", {0.1: 0.2, 0.25: 0.5, 0.5: 0}),
    ],
)
def test_schedules_give_kaldis_values(text, values):
    assert {fraction: Schedule.parse(text.split(","))(fraction) for fraction in values} == pytest.approx(
        values
    )


def test_named_shapes():
    assert [Schedule.parse("kaldi").scale(f) for f in (0, 0.35, 0.5, 0.9)] == pytest.approx([0, 0.5, 1, 0.2])
    assert [Schedule.parse("constant").scale(f) for f in (0, 0.5, 1)] == [1, 1, 1]


def test_learning_rate_warms_up_and_decays():
    config = OptimConfig(warmup=0.1, decay=0.5)
    assert [learning_rate_scale(config, f) for f in (0.05, 0.3, 0.75, 1)] == pytest.approx([0.5, 1, 0.5, 0])

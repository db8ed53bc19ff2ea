import inspect

import pandas
import pyarrow as pa
import pytest
import ray

import cage_ray
from cage_ray.cli import app

COLUMNS = "id=qid,context=stem,choices=a+b+c,label=key"
FRAME = pandas.DataFrame(
    {"qid": ["007", "8"], "stem": ["Why?", "How?"], "a": ["NA", "x"], "b": [1.5, 2.5]}
    | {"c": [None, "z"], "key": [0, None]}
)


def test_every_command_is_a_function_with_its_settings():
    for command in app:
        assert command.startswith("-") or callable(getattr(cage_ray, command.replace("-", "_")))
    assert inspect.signature(cage_ray.explain).parameters["max_new_tokens"].default == 32
    with pytest.raises(cage_ray.InputError, match="Did you mean 'limit'"):
        cage_ray.check("sample:dev", limt=3)


@pytest.mark.parametrize("data", [FRAME, FRAME.set_index("qid"), pa.table(FRAME)])
def test_a_table_in_memory_is_read_as_a_file_is(data):
    rows = cage_ray.check(data, columns=COLUMNS).select(["id", "choices", "label"]).to_pylist()
    assert rows == [
        {"id": "007", "choices": ["NA", "1.5"], "label": 0},
        {"id": "8", "choices": ["x", "2.5", "z"], "label": None},
    ]


def test_a_result_opens_in_every_form_on_the_running_ray(ray_cluster, tiny_model, store):
    job = ray.get_runtime_context().get_job_id()
    values = {"columns": COLUMNS, "model": tiny_model("gpt2"), "out": f"{store}/seed=1"}
    result = cage_ray.explain(FRAME, **values)
    assert ray.get_runtime_context().get_job_id() == job
    rows = result.to_arrow().to_pylist()
    assert list(result.to_pandas()["explanation"]) == [row["explanation"] for row in rows]
    assert result.to_ray().take_all() == rows
    assert cage_ray.evaluate(result).results["rows"] == 2
    assert cage_ray.explain(FRAME, **values) == result
    assert cage_ray.status(result.out).stages["explain"].state == "reused"

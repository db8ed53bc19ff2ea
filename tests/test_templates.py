import pytest

from cage_ray.data.sources import open_questions
from cage_ray.data.templates import Template
from cage_ray.errors import InputError
from cage_ray.stages.prompts import WITH_CHOICES, render_prompt

ROW = {"context": "Why {0}?", "lead_in": "", "choices": ["a", "{sep}", "c"]}


def test_the_default_prompt_is_the_one_from_cages_code():
    assert Template(WITH_CHOICES).render(ROW) == (
        "Why {0}? The choices are a, {sep}, or c. My commonsense tells me"
    )


@pytest.mark.parametrize(
    ("template", "changes", "text"),
    [
        ("{choices}", {"choices": ["a", "b"]}, "a or b"),
        ("{lead_in} {context}", {"context": " as  it is "}, " as  it is "),
        ("{context} {lead_in}", {}, "Why {0}?"),
        ("{context} {lead_in} so", {"lead_in": "She"}, "Why {0}? She so"),
        ("{{context}} {lead_in}", {"lead_in": None}, "{context}"),
    ],
)
def test_rendering(template, changes, text):
    assert Template(template).render(ROW | changes) == text


def test_only_the_templates_own_separator_splits():
    assert Template("{choices}{sep}{context}").render_segments(ROW) == [
        "a, {sep}, or c",
        "Why {0}?",
    ]


def test_the_answer_comes_from_the_column_asked_for():
    row = ROW | {"label": 0, "prediction": 2}
    assert render_prompt(Template("{answer} because"), row, "prediction") == "c because"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{contxt}", "Did you mean 'context'"),
        ("{context.__class__}", "needs a column"),
        ("{context", "Write a brace twice"),
        ("{context:>999}", "takes no"),
        ("{label}", "scored against"),
        ("{references}", "scored against"),
        ("{explanation}", "Run explain"),
    ],
)
def test_a_bad_template_is_refused(template, cause):
    with pytest.raises(InputError, match=cause):
        Template(template).check(open_questions("sample:dev").summary)

"""Each stage's settings. Flags and recipe keys both come from these classes."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PositiveInt,
    ValidationError,
)

from cage_ray.errors import InputError, suggest

TABLES = ("data", "dev", "against")
FILES = ("submission", "ratings")
MODELS = ("model", "classifier")
INPUTS = (*TABLES, *FILES, *MODELS)
READING = ("columns", "labels", "sheet", "set_aside_bad_rows")

# Inputs enter a key by their content. The rest change how work is done, and not its result.
_NOT_IN_KEY = {*INPUTS, *READING, "out", "limit"}
_NOT_IN_KEY |= {"workers", "device", "batch_tokens", "shard_rows"}
_NOT_IN_KEY |= {"zero_stage", "checkpoint_seconds", "capacity_seconds", "stall_seconds"}

# Required all the same. It tells type checkers that the API's functions need no `data=` keyword.
_POSITIONAL: Any = ...
_UNSET_FLAG: Any = Field(default=None, kw_only=True)


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


def columns_text(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return ",".join(f"{part}={'+'.join(map(str, listed(v)))}" for part, v in value.items())


Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], BeforeValidator(listed)]
Picks = Literal["label", "other"]
Scorer = Literal["classifier", "perplexity"]
Share = Annotated[float, Field(ge=0, lt=1)]
# 3 and 3.0 must give one key.
Epochs = Annotated[float, Field(gt=0), PlainSerializer(lambda n: n if n % 1 else int(n))]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    stage: ClassVar[str]
    version: ClassVar[int] = 1
    """Raised when the same settings come to give another result, so that old work is not reused."""
    metrics: ClassVar[tuple[str, ...]] = ("rows",)
    """The results that a recipe can expect a range for."""

    data: Any = _POSITIONAL
    limit: PositiveInt | None = _UNSET_FLAG
    """Use only the first rows of the data."""
    columns: Annotated[Name | None, BeforeValidator(columns_text)] = _UNSET_FLAG
    """Your file's columns, as in id=qid,context=stem,choices=a+b+c+d,label=key."""
    labels: Literal["letters", "text", "from-0", "from-1"] | None = _UNSET_FLAG
    """How your file writes the right answer, where it could be read in two ways."""
    sheet: Name | None = _UNSET_FLAG
    """The sheet of an xlsx file, where several hold questions."""
    set_aside_bad_rows: bool = Field(default=False, kw_only=True)
    """Go on without bad rows, and list them with their reasons in OUT/_bad_rows.jsonl."""

    def in_key(self) -> dict[str, Any]:
        return self.model_dump(exclude=_NOT_IN_KEY)


class OfOneTable(Settings):
    data: Name = _POSITIONAL
    """A catalogue name with a split (cqa-1.0:dev), or a file, folder or s3:// address."""


class _Stored(Settings):
    out: Name
    """A new folder or s3:// address. The same command again resumes in it."""


class OnRay(Settings):
    capacity_seconds: Annotated[float, Field(gt=0)] = 1200
    """The longest wait for a node to run on."""
    stall_seconds: Annotated[float, Field(gt=0)] = 1200
    """The longest time without progress, loading the model included."""


class OnWorkers(OfOneTable, OnRay, _Stored):
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """auto is bf16 where the hardware does it natively, and fp32 elsewhere."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """auto uses GPUs if Ray has any."""
    workers: PositiveInt | None = None
    """By default, enough to keep every GPU or core busy."""
    batch_tokens: PositiveInt | None = None
    """The most tokens that a worker holds at once. Lower it to save memory."""


class Training(OnWorkers):
    dev: Name | None = None
    """Data to score after each epoch."""
    batch_size: PositiveInt = 32
    """Examples in each step, over all workers together."""
    warmup: Share = 0.06
    """The share of steps over which the learning rate rises. It then falls to 0."""
    weight_decay: Share = 0.01
    """AdamW's decay, for matrices only."""
    dropout: Share | None = None
    """Replaces every dropout rate of the model."""
    seed: Seed = 0
    """Decides the order of the data, dropout and a new head's weights."""
    zero_stage: Annotated[int, Field(ge=0, le=3)] | None = None
    """DeepSpeed's ZeRO stage, 0 to 3. By default 0 for one worker, and 1 for more."""
    checkpoint_seconds: Annotated[float, Field(ge=0)] = 600
    """The time between checkpoints."""


class Mapping(OnWorkers):
    shard_rows: PositiveInt | None = None
    """Rows in each Parquet shard. By default up to 8,192, by the size of the data."""


class Prepare(_Stored):
    """Change a table of questions, without a model."""

    stage = "prepare"

    data: Annotated[Names, Field(min_length=1)] = _POSITIONAL
    """Catalogue names, files, folders or s3:// addresses. Several are joined into one table."""
    folds: Annotated[int, Field(ge=2)] | None = None
    """Deal the rows into this many folds, for --only-fold or --without-fold."""
    only_fold: NonNegativeInt | None = None
    """Keep this fold, counting from 0."""
    without_fold: NonNegativeInt | None = None
    """Keep every other fold."""
    group: Name | None = None
    """A column. Rows that agree in it fall into one fold."""
    drop_filler: Annotated[int, Field(ge=2)] | None = None
    """Remove each reference that occurs this many times or more."""
    keep_choices: Annotated[int, Field(ge=2)] | None = None
    """Keep the right choice and random others, this many in all."""
    other_label: bool = False
    """Of two choices, make the label the one that it was not."""
    explanations: Name = "keep"
    """keep; references, for each row's first; shuffled, for another row's; or a template."""
    blank_revealing: bool = False
    """Empty each explanation that shares a word with one of its row's choices."""
    seed: Seed = 0
    """Decides the folds, the choices and the shuffle."""


class TrainExplainer(Training):
    """Fine-tune a causal language model to write the data's references."""

    stage = "train-explainer"
    metrics = ("examples", "truncated", "train_loss", "dev_loss", "dev_perplexity")

    model: Name = "openai-community/gpt2"
    """A Hugging Face name, a folder, or the --out of a training stage."""
    prompt: Name | None = None
    """A template, such as '{context} because'. By default the model's own, or else CAGE's."""
    learns: Literal["references", "right-choice"] = "references"
    """right-choice is for data whose choices are themselves explanations, as in ComVE B."""
    epochs: Epochs = 1
    """Passes over the data. Part of one, such as 0.3, takes a random part of it."""
    learning_rate: Annotated[float, Field(gt=0)] = 1e-4
    """The peak learning rate."""
    max_prompt_tokens: Annotated[int, Field(ge=2)] = 1024
    """A longer prompt loses its start."""


class TrainClassifier(Training):
    """Fine-tune an encoder to pick the right choice."""

    stage = "train-classifier"
    metrics = ("examples", "truncated", "train_loss", "dev_loss", "dev_accuracy")

    model: Name = "FacebookAI/roberta-base"
    """A Hugging Face name, a folder, or the --out of a training stage."""
    question: Name | None = None
    """The template before each choice. By default '{context}', or '{context}{sep}{explanation}'
    if the data has explanations."""
    option: Name | None = None
    """The template of each choice. By default '{lead_in} {choice}', and then
    '{choice_explanation}' if the data has those."""
    layout: Literal["separate", "shared"] | None = None
    """A sequence for each choice, as in the papers, or one for the whole question. By default the
    model's own, or else shared where the encoder allows it."""
    picks: Picks = "label"
    """other trains the model to pick, of two choices, the one that is not the label."""
    scorer: Scorer = "classifier"
    """perplexity tunes a causal or masked language model on the text of the choice to pick."""
    epochs: Epochs = 3
    """Passes over the data. Part of one, such as 0.3, takes a random part of it."""
    learning_rate: Annotated[float, Field(gt=0)] = 5e-5
    """The peak learning rate."""
    max_tokens: Annotated[int, Field(ge=16)] = 512
    """The most tokens of a question with one choice. The question is cut before a choice is."""


class Explain(Mapping):
    """Write an explanation for each question, as Parquet shards."""

    stage = "explain"
    metrics = ("rows", "truncated", "cut_off", "empty")

    model: Name
    """A Hugging Face name, a folder, or the --out of train-explainer."""
    prompt: Name | None = None
    """A template, such as '{context} because'. By default the model's own, or else CAGE's."""
    max_new_tokens: PositiveInt = 32
    """The longest explanation."""
    first_sentence: bool = False
    """Cut each explanation after its first full stop."""
    max_words: PositiveInt | None = None
    """Cut each explanation at this many words."""
    temperature: Annotated[float, Field(ge=0)] = 0
    """0 takes the likeliest token. Above it, tokens are drawn at random."""
    top_p: Annotated[float, Field(gt=0, le=1)] = 1
    """Draw only from the likeliest tokens that make up this probability."""
    samples: Annotated[int, Field(ge=1, le=256)] = 1
    """Explanations to draw for each row. Several are kept in the column candidates."""
    choose: Literal["first", "consensus", "classifier"] = "consensus"
    """Which of several samples is the explanation. consensus is the one most like the others."""
    classifier: Name | None = None
    """For --choose classifier: the --out of train-classifier, on choices that are explanations."""
    each_choice: bool = False
    """Explain every choice in turn as the prompt's {answer}, into the column candidates."""
    seed: Seed = 0
    """Decides the draws, together with each row's id."""
    max_prompt_tokens: Annotated[int, Field(ge=2)] = 1024
    """A longer prompt loses its start."""

    @property
    def is_preview(self) -> bool:
        """With a --limit this small, the prompts are kept and shown."""
        return self.limit is not None and self.limit <= 100


class Predict(Mapping):
    """Pick a choice for each question, as Parquet shards."""

    stage = "predict"
    metrics = ("rows", "truncated")

    model: Name
    """The --out of train-classifier, or a Hugging Face name or folder."""
    scorer: Scorer | None = None
    """perplexity takes a causal or masked language model, and picks the likeliest text. By
    default, what the model was trained for."""
    picks: Picks | None = None
    """other says that, of two choices, the model picks the one that is not the label. By default,
    what it was trained for."""
    question: Name | None = None
    """The template before each choice. By default the one that the model was trained with."""
    option: Name | None = None
    """The template of each choice. By default the one that the model was trained with."""


class Evaluate(OnRay):
    """Report accuracy, BLEU and perplexity, as far as the data's columns allow."""

    stage = "evaluate"
    metrics = ("rows", "accuracy", "bleu", "bleu_comve", "perplexity")

    data: Annotated[Names, Field(min_length=1)] = _POSITIONAL
    """An output to score, or several of the same questions: one for each seed."""
    against: Names = []
    """An output of the arm to compare with. Repeat it for each of that arm's seeds."""
    controls: bool = False
    """Also score what needs no model, and count empty, repeated and copied explanations."""
    submission: Name | None = None
    """A ComVE answer file to take the predictions from."""
    lowercase: bool = False
    """Ignore case in sacreBLEU, as CAGE does."""
    write_submission: Literal["A", "B", "C"] | None = None
    """Write this ComVE subtask's answer file into --out, from the first DATA."""
    rating_sheet: PositiveInt | None = None
    """Write OUT/ratings.csv, a blind sheet of this many explanations for people to rate."""
    ratings: Name | None = None
    """A rating sheet that people have filled in, to score."""
    seed: Seed = 0
    """Decides the rows of the rating sheet and of the examples."""
    out: Name | None = None
    """A new folder or s3:// address to keep the results in."""


STAGES: dict[str, type[Settings]] = {
    kind.stage: kind
    for kind in (Prepare, TrainExplainer, TrainClassifier, Explain, Predict, Evaluate)
}


class Check(OfOneTable):
    """List every problem in a data set, and show its rows as they are read."""

    stage = "check"


class Export(OfOneTable):
    """Write a table as CSV for a spreadsheet, in its source's order."""

    stage = "export"

    out: Name
    """A new .csv file, on disk or at an s3:// address."""


def parse_settings(kind: type[Settings], values: dict[str, Any]) -> Settings:
    for name in values:
        if name not in kind.model_fields:
            raise InputError(
                f"{kind.stage} has no setting '{name}'. {suggest(name, kind.model_fields)}"
            )
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(describe_invalid(error)) from None


def describe_invalid(error: ValidationError) -> str:
    return " ".join(
        f"'{problem['loc'][0]}' is missing. Set it."
        if problem["type"] == "missing"
        else f"'{problem['loc'][0]}' cannot be {problem['input']!r}. {problem['msg']}."
        for problem in error.errors()
    )

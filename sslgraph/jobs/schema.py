"""What a job config may hold. The `model` section is made from the estimator's own parameters."""

import dataclasses
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, Union, get_type_hints

from pydantic import BeforeValidator, Field, TypeAdapter, create_model, model_validator

from sslgraph.core.parameters import Share
from sslgraph.io.methods import DEFAULT_METHOD, METHODS
from sslgraph.io.options import DataOptions, FeatureOptions, File, Section
from sslgraph.jobs.compute import ComputeOptions


class OutputOptions(Section):
    """What is written. A folder's path alone will do for the whole section."""

    folder: File = Path("results")
    """Where the results go."""
    format: Literal["csv", "parquet"] = "csv"
    """The format of the predictions."""
    probabilities: bool = False
    """Add each class's probability to the predictions."""
    input_columns: bool = False
    """Add the input table's own columns to the predictions."""
    min_confidence: Share = 0
    """Leave the label empty where the confidence is lower than this."""
    review: bool = True
    """Test the model on held-out labels, and mark novel rows. Without it a job is two or three times as fast, but has
    no estimate, suspect labels, `novelty` or `to_label.csv`, and `calibrate` is false unless it is set."""
    suggestions: Annotated[int, Field(ge=0, le=10_000)] = 20
    """How many rows to list in `to_label.csv`."""
    reuse: bool = True
    """Keep graphs as hidden files in the folder, for the next run, and a long fit until the job has ended."""
    model: bool = True
    """Write `model.sslg`."""
    report: bool = True
    """Write `report.html`."""


def _folder_alone(value: object) -> object:
    return value if isinstance(value, dict | OutputOptions) else {"folder": value}


_Output = Annotated[OutputOptions, BeforeValidator(_folder_alone, json_schema_input_type=OutputOptions | str)]


class Job(Section):
    data: DataOptions
    features: FeatureOptions = Field(default_factory=FeatureOptions)
    model: Any = Field(default_factory=dict)
    output: _Output = Field(default_factory=OutputOptions)
    compute: ComputeOptions = Field(default_factory=ComputeOptions)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.data.path is None) == (self.data.example is None):
            raise ValueError("data needs either `path` or `example`")
        return self

    @property
    def parameters(self) -> dict[str, Any]:
        """The estimator's parameters that the config sets."""
        return self.model.model_dump(exclude_unset=True, exclude={"method"})

    @property
    def inputs(self) -> list[Path]:
        files = [file.path for file in (*self.data.labels, self.data.truth) if file]
        return [path for path in (self.data.path, self.data.ids, *files) if path]


@cache
def model_section(method: str) -> type[Section]:
    estimator = METHODS[method].estimator
    hints = get_type_hints(estimator, include_extras=True)
    fields: dict[str, Any] = {field.name: (hints[field.name], field.default) for field in dataclasses.fields(estimator)}
    tag: Any = Literal[method], method if method == DEFAULT_METHOD else ...
    return create_model(estimator.__name__, __base__=Section, __doc__=METHODS[method].idea, method=tag, **fields)


@cache
def job_class(*methods: str) -> type[Job]:
    sections: Any = Union[tuple(map(model_section, methods))]  # noqa: UP007
    return create_model("Job", __base__=Job, model=(sections, Field(default_factory=dict)))


def json_schema() -> dict[str, Any]:
    """For editors."""
    schema = TypeAdapter(job_class(*METHODS)).json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "sslgraph job"}

"""Parameters are checked against their annotations, which also give the config schema and the reference tables."""

from collections.abc import Callable
from functools import cache, wraps
from inspect import signature
from typing import Annotated, Any, ParamSpec, TypeVar, get_origin, get_type_hints

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError
from sklearn.utils import check_random_state

from sslgraph.core.errors import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _not_zero(n_jobs: int | None) -> int | None:
    if n_jobs == 0:
        raise ValueError("use a number of threads, or -1 for all cores")
    return n_jobs


Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Jobs = Annotated[int | None, AfterValidator(_not_zero), Field(description="Threads to use. All cores by default.")]
Seed = Annotated[
    Annotated[int, Field(ge=0, lt=2**32)] | None,
    Field(description="Seed of every random choice. The same seed gives the same result on any number of threads."),
]


def check_parameters(owner: Callable[..., Any], values: dict[str, Any]) -> None:
    """Check those of `values` that `owner`, a function or a dataclass, declares with `Annotated`."""
    for name, adapter in _adapters(owner).items():
        if name not in values or isinstance(values[name], np.random.RandomState | np.random.Generator):
            continue
        try:
            adapter.validate_python(_plain(values[name]), strict=True)
        except ValidationError as error:
            reasons = dict.fromkeys(problem["msg"].removeprefix("Input should be ") for problem in error.errors())
            raise InputError(f"{name}={values[name]!r} is not valid. Expected: {', or '.join(reasons)}.") from None


def checked(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Check a public function's parameters on each call."""

    @wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        check_parameters(function, signature(function).bind(*args, **kwargs).arguments)
        return function(*args, **kwargs)

    return wrapper


def random_generator(random_state: Any) -> np.random.Generator:
    """A generator from a seed, None, a `Generator` or a `RandomState`."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        random_state = check_random_state(random_state).randint(2**31)
    return np.random.default_rng(random_state)


@cache
def _adapters(owner: Callable[..., Any]) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(owner, include_extras=True)
    config = ConfigDict(arbitrary_types_allowed=True)
    return {name: TypeAdapter(hint, config=config) for name, hint in hints.items() if get_origin(hint) is Annotated}


def _plain(value: Any) -> Any:
    """numpy's scalars and arrays, as a parameter grid hands them over, in Python's own types."""
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value

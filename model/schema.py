"""The base of settings sections and manifest parts."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, FilePath

File = Annotated[FilePath, AfterValidator(Path.absolute)]
"""Absolute, since actors have another current folder. Links stay, as Kubernetes renews secrets by them."""


class Section(BaseModel):
    """An immutable group of values, in which an unknown name is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

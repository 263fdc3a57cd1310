"""The base of settings sections and manifest parts."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """An immutable group of values, in which an unknown name is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

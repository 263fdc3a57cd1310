"""Pretrained encoders, found by name on the Hugging Face Hub or in a folder."""

from pathlib import Path
from typing import Self

from model.errors import HoaxwatchError
from model.schema import Section

WEIGHTS = ("config.json", "model.safetensors")


class Pretrained(Section):
    name: str
    """A repository on the Hub, or the absolute path of a folder with the same files."""
    revision: str | None = None
    """The repository's commit. With it, files that were downloaded once need no network."""

    @classmethod
    def named(cls, name_or_folder: str) -> Self:
        path = Path(name_or_folder).expanduser()
        return cls(name=str(path.resolve()) if path.is_dir() else name_or_folder)

    def pinned(self) -> Self:
        """A repository at its present commit, unless it has one already."""
        if self.is_folder or self.revision:
            return self
        return self.model_copy(update={"revision": self.fetch("config.json").name})

    @property
    def is_folder(self) -> bool:
        return Path(self.name).is_absolute()

    def fetch(self, *files: str) -> Path:
        """The local folder that holds `files`, downloading those that are missing."""
        if self.is_folder:
            folder = Path(self.name)
            if missing := [file for file in files if not (folder / file).is_file()]:
                raise HoaxwatchError(f"the encoder folder {folder} lacks {', '.join(missing)}")
            return folder

        from huggingface_hub import hf_hub_download

        try:
            paths = [hf_hub_download(self.name, file, revision=self.revision) for file in files]
        except Exception as error:  # The client lets through whatever its HTTP library raises.
            cause = str(error).partition("\n")[0]
            raise HoaxwatchError(f"cannot download the encoder {self.name}: {cause}") from error
        return Path(paths[0]).parent

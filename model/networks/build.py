"""From a configuration to its network."""

import torch

from model.errors import HoaxwatchError
from model.networks import fndb, mfcan
from model.networks.config import NetworkConfig
from model.networks.stages import Network


def build(config: NetworkConfig) -> Network:
    """The network in fp32, untrained. Downloads its encoders on first use."""
    config.fetch_encoders()
    try:
        network = (mfcan.build(config) if config.architecture == "mfcan" else fndb.build(config)).eval()
        # An encoder that cannot take this many tokens or pixels should say so now, not an hour into training.
        largest = {name: torch.from_numpy(array)[None] for name, array in config.example().items()}
        with torch.no_grad():
            network.compute(largest, ["answer"])
        return network
    except HoaxwatchError:
        raise
    except Exception as error:  # Each library has exceptions of its own for a file that it will not read.
        names = ", ".join(encoder.name for encoder in config.encoders.values())
        cause = str(error).partition("\n")[0]
        raise HoaxwatchError(f"cannot load or run the encoders ({names}): {cause}") from error

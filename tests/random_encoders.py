"""The real classes of the encoders with random weights, saved as the Hub holds them."""

import json
import string

import numpy as np
import timm
import tokenizers
import torch
import transformers

from model.hub import Pretrained
from tests.made_up import WORDS, picture

TINY = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
TINY_VISION = TINY | {"image_size": 64, "patch_size": 16, "initializer_range": 0.02}
TINY_XLNET = {"d_model": 32, "n_layer": 2, "n_head": 2, "d_inner": 64}
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS["fake"], *WORDS["real"], *string.printable[:94]]
PIECES += [f"##{letter}" for letter in string.ascii_letters + string.digits]
VOCABULARY = {"vocab_size": len(PIECES)}


def _saved(kind, config, folder):
    torch.manual_seed(0)
    kind(config).save_pretrained(folder)
    tokenizer = tokenizers.BertWordPieceTokenizer({piece: number for number, piece in enumerate(PIECES)})
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3})
    )
    return Pretrained.named(str(folder))


def bert(folder, sizes=TINY):
    return _saved(transformers.BertModel, transformers.BertConfig(**VOCABULARY | sizes), folder / "bert")


def roberta(folder):
    return _saved(
        transformers.RobertaModel, transformers.RobertaConfig(**VOCABULARY | TINY), folder / "roberta"
    )


def xlnet(folder, sizes=TINY_XLNET):
    return _saved(transformers.XLNetModel, transformers.XLNetConfig(**VOCABULARY | sizes), folder / "xlnet")


def blip(folder, text=TINY, vision=TINY_VISION):
    config = transformers.BlipConfig(text_config=VOCABULARY | text, vision_config=vision)
    return _saved(transformers.BlipForImageTextRetrieval, config, folder / "blip")


def siglip(folder, text=TINY, vision=TINY_VISION):
    config = transformers.SiglipConfig(text_config=VOCABULARY | text, vision_config=vision)
    return _saved(transformers.SiglipModel, config, folder / "siglip")


def resnet(folder, name="test_resnet", **sizes):
    torch.manual_seed(0)
    network = timm.create_model(name, zero_init_last=False, **sizes).train()
    with torch.no_grad():  # Batch statistics that fit the weights, so that features neither vanish nor swell.
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
                layer.weight.uniform_(0.1, 0.5)
        pictures = np.stack(
            [np.array(picture(seed, label, (96, 96))) for seed in range(4) for label in WORDS]
        )
        network(torch.from_numpy(pictures).permute(0, 3, 1, 2) / 64 - 2)
    timm.models.save_for_hf(network, str(folder / "resnet"), model_args=sizes, safe_serialization=True)
    return Pretrained.named(str(folder / "resnet"))


def bottlenecks(folder):
    """A ResNet-50 in small, whose blocks are of the kind that the fast runtimes rework."""
    return resnet(folder, "resnet50", layers=(2, 1, 1, 1), channels=(8, 8, 16, 16))


def vgg(folder, tiny=True):
    """The tiny one takes 32 x 32 pixels, and its fully connected layer is 64 wide."""
    torch.manual_seed(0)
    arguments = {"mlp_ratio": 1 / 64} if tiny else {}
    network = timm.create_model("vgg19", **arguments)
    if tiny:
        network.pretrained_cfg["input_size"] = (3, 32, 32)
    timm.models.save_for_hf(network, str(folder / "vgg"), model_args=arguments, safe_serialization=True)
    return Pretrained.named(str(folder / "vgg"))

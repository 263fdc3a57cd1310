"""The named networks with their recipes, and the ablations of both papers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from model.errors import HoaxwatchError, describe
from model.hub import Pretrained
from model.networks.config import Cues, FndbConfig, MfcanConfig, NetworkConfig
from model.training.recipe import Recipe

DEFAULT = "fndb-siglip"

BERT = Pretrained(
    name="google-bert/bert-base-multilingual-cased", revision="3f076fdb1ab68d5b2880cb87a0886f315b8146f8"
)
CHINESE_BERT = Pretrained(
    name="google-bert/bert-base-chinese", revision="8f23c25b06e129b6c986331a13d8d025a92cf0ea"
)
RESNET = Pretrained(name="timm/resnet50.tv_in1k", revision="78f3ecfdb38e06d9b8397f662e7ab8fee96026fa")
SIGLIP = Pretrained(
    name="google/siglip2-base-patch16-224", revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
)

CUES = Cues(
    fake=(
        "a photoshopped image",
        "a fake photo, a hoax",
        "a digitally manipulated picture",
        "a meme",
        "a viral image that is too amazing to be true",
        "a still from a movie",
        "a computer generated image",
        "a screenshot with a conspiracy theory",
    ),
    real=(
        "a news photo",
        "an authentic press photograph by a news agency",
        "a photo taken by an eyewitness with a phone",
        "an ordinary unedited photo",
        "a documentary photograph",
        "breaking news report",
        # Most of an ordinary feed is neither news nor a hoax. Without these it would pass for the hoax.
        "an advertisement",
        "a poster with text",
        "a cartoon or drawing",
        "an infographic",
        "a photo of food",
        "a selfie",
        "a photo of a celebrity",
        "a photo of a pet",
        "a product photo",
        "a stock photo",
        "a travel photo",
        "a sports photo",
    ),
)


@dataclass(frozen=True)
class Preset:
    network: NetworkConfig
    recipe: Recipe


PRESETS = {
    "mfcan": Preset(
        MfcanConfig(text_encoder=BERT, image_encoder=RESNET), Recipe(epochs=100, learning_rate=1e-4)
    ),
    "mfcan-weibo": Preset(
        MfcanConfig(text_encoder=CHINESE_BERT, image_encoder=RESNET, max_tokens=200, heads=8, fine_tune=True),
        Recipe(epochs=100, learning_rate=1e-4),
    ),
    "mfcan-compact": Preset(
        MfcanConfig(
            text_encoder=BERT,
            image_encoder=RESNET,
            max_tokens=64,
            width=128,
            heads=4,
            reduction=256,
            classifier=128,
        ),
        Recipe(),
    ),
    "fndb": Preset(
        FndbConfig(
            text_encoder=Pretrained(name="xlnet/xlnet-base-cased"),
            image_encoder=Pretrained(name="timm/vgg19.tv_in1k"),
            joint_encoder=Pretrained(name="Salesforce/blip-itm-base-coco"),
            image_size=384,
        ),
        # The paper's penalty is 0.01 times the squared weights, whose gradient is twice that.
        Recipe(epochs=100, learning_rate=1e-3, weight_decay=0.02, decay="l2"),
    ),
    "fndb-siglip": Preset(
        FndbConfig(
            text_encoder=BERT,
            image_encoder=RESNET,
            joint_encoder=SIGLIP,
            max_tokens=64,
            sentences=1,
            layers=(256, 128, 100),
            cues=CUES,
        ),
        Recipe(learning_rate=1e-3),
    ),
}

JOINED = {"fusion": "concatenation"}
VARIANTS: dict[str, dict[str, Mapping[str, Any]]] = {
    "mfcan": {
        **{name.lower(): JOINED | {"branches": name} for name in ("T", "S", "F", "T+S", "T+F")},
        "concat": JOINED,
        **{band: JOINED | {"branches": "T+F", "bands": band} for band in ("low", "mid", "high")},
    },
    "fndb": {
        "ot": {"features": "T"},
        "oi": {"features": "I"},
        "om": {"features": "M"},
        "ntna": JOINED | {"features": "I+M"},
        "nina": JOINED | {"features": "T+M"},
        "nmna": JOINED | {"features": "T+I"},
        "nt": {"features": "I+M"},
        "ni": {"features": "T+M"},
        "nm": {"features": "T+I"},
        "natt": JOINED,
    },
}


def preset(name: str, changes: Mapping[str, Any]) -> Preset:
    """`name` is a preset, or `preset:variant`. `changes` are to fields of its network or its recipe."""
    base, _, variant = name.lower().partition(":")
    if base not in PRESETS:
        raise HoaxwatchError(f"no preset '{base}': choose from {', '.join(PRESETS)}")
    network, recipe = PRESETS[base].network, PRESETS[base].recipe
    variants = VARIANTS[network.architecture]
    if variant and variant not in variants:
        raise HoaxwatchError(f"{base} has no variant '{variant}': choose from {', '.join(variants)}")
    to_recipe = {field: value for field, value in changes.items() if field in Recipe.model_fields}
    to_network = {field: value for field, value in changes.items() if field not in to_recipe}
    try:
        return Preset(
            network.model_validate({**dict(network), **variants.get(variant, {}), **to_network}),
            recipe.model_validate(dict(recipe) | to_recipe),
        )
    except ValidationError as error:
        raise HoaxwatchError(f"cannot make that of {base}: {describe(error)}") from error

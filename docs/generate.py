"""Writes the parts of the docs that come from the code: JSON Schemas, settings and metrics.

Usage: python -m docs.generate
"""

import json
from pathlib import Path

from topology.settings import Settings
from workers.events import Post, Verdict
from workers.images.settings import HostSettings
from workers.metrics import OF_THE_BRIDGE, OF_THE_SERVICE
from workers.posts.settings import MappingSettings
from workers.reviews.review import Review

DOCS = Path(__file__).parent
TABLES_FOLLOW = "<!-- The rest is written by `python -m docs.generate`. -->\n"


def schema(message, mode):
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | message.model_json_schema(mode=mode), indent=2) + "\n"


def settings_page():
    page = (DOCS / "settings.md").read_text().partition(TABLES_FOLLOW)[0] + TABLES_FOLLOW
    sections = {name: field.annotation for name, field in Settings.model_fields.items()}
    nested = {"posts.mapping": MappingSettings, "images.hosts.`<origin>`": HostSettings}
    for section, declared in (sections | nested).items():
        page += f"\n## {section}\n\n| name | default | meaning |\n|---|---|---|\n"
        for name, field in declared.model_fields.items():
            default = getattr(field.default, "get_secret_value", lambda field=field: field.default)()
            page += f"| `{name}` | {'unset' if default is None else f'`{default}`'} | {field.description} |\n"
    return page


def monitoring_page():
    page = (DOCS / "monitoring.md").read_text().partition(TABLES_FOLLOW)[0] + TABLES_FOLLOW
    page += "\n| `hoaxwatch_`… | kind | by | meaning |\n|---|---|---|---|\n"
    for each in (*OF_THE_SERVICE, *OF_THE_BRIDGE):
        page += f"| `{each.name}` | {each.kind} | {each.label and f'`{each.label}`'} | {each.meaning} |\n"
    return page


def generated():
    return {
        DOCS / "schemas/post.schema.json": schema(Post, "validation"),
        DOCS / "schemas/verdict.schema.json": schema(Verdict, "serialization"),
        DOCS / "schemas/review.schema.json": schema(Review, "serialization"),
        DOCS / "settings.md": settings_page(),
        DOCS / "monitoring.md": monitoring_page(),
    }


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)

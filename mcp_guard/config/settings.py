"""Every setting, declared once, and the Config of a run. Keys, flags and variables are made from these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SkipValidation

from mcp_guard.clients.limits import NO_LIMITS, ClientLimits
from mcp_guard.config import values
from mcp_guard.config.targets import Target

MIN_RESULT_BYTES = 1024
DEFAULT_RESULT_BYTES = 131_072

SIZE = BeforeValidator(values.size)
_ANY_CASE = BeforeValidator(values.word)
_Count = Annotated[int, BeforeValidator(values.number)]
_Seconds = Annotated[float, Field(le=10**9, allow_inf_nan=False), BeforeValidator(values.number)]
_Words = Annotated[tuple[str, ...], BeforeValidator(values.words)]


class ToolSettings(BaseModel):
    """What can be set for each tool."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    max_tool_result_bytes: Annotated[int, SIZE] = Field(
        default=DEFAULT_RESULT_BYTES, ge=MIN_RESULT_BYTES, description="the cap on a result, notice included"
    )
    preview_bytes: Annotated[int | None, SIZE] = Field(
        default=None, ge=MIN_RESULT_BYTES, description="how much to show of a result that is over the cap"
    )
    keep: Annotated[Literal["auto", "head", "tail", "ends"], _ANY_CASE] = Field(
        default="auto", description="what a preview shows: what matters for its kind of text, or a fixed part"
    )
    retain: Annotated[bool, _ANY_CASE] = Field(
        default=True, description="keep originals for the retrieval tool"
    )
    clip_for_programs: Annotated[bool, _ANY_CASE] = Field(
        default=False, description="hold results to the cap even where a script or an app's page reads them"
    )
    max_media_bytes: Annotated[int | None, SIZE] = Field(
        default=None, ge=MIN_RESULT_BYTES, description="scale images down so that a result stays under this"
    )
    max_image_pixels: Annotated[int | None, BeforeValidator(values.number)] = Field(
        default=None, ge=16, description="scale down an image that is wider or higher than this"
    )
    # A model cannot have a field named `validate`.
    validation: Annotated[Literal["repair", "strict", "off"], _ANY_CASE] = Field(
        default="repair", alias="validate", description="how to check arguments against the tool's schema"
    )
    max_argument_bytes: Annotated[int, SIZE] = Field(
        default=1 << 20, ge=256, description="the cap on a call's arguments"
    )
    oversized_arguments: Annotated[Literal["auto", "shrink", "reject"], _ANY_CASE] = Field(
        default="auto", description="what to do with arguments over their cap"
    )
    hidden: Annotated[bool, _ANY_CASE] = Field(
        default=False, description="neither list the tool nor let it be called"
    )

    # What follows is worked out from `client`, and is no setting.
    preset: SkipValidation[ClientLimits] = Field(default=NO_LIMITS, exclude=True)
    preview_is_presets: bool = Field(default=False, exclude=True)

    @property
    def preview(self) -> int:
        return min(self.preview_bytes or self.max_tool_result_bytes, self.max_tool_result_bytes)


class Settings(ToolSettings):
    """What can be set for a server, or for the guard as a whole. `repr=False` marks a secret."""

    client: Annotated[str, AfterValidator(values.client)] | None = Field(
        default=None, description="use the cap and preview that suit this client"
    )
    name: str | None = Field(
        default=None, min_length=1, description="ends the retrieval tool's name, and picks a server table"
    )
    entry: str | None = Field(
        default=None, min_length=1, description="this guard's key in the client's config, as `wrap` writes it"
    )
    max_message_bytes: Annotated[int, SIZE] = Field(
        default=256 << 20, ge=1024, description="the limit on one message, either way"
    )
    max_in_flight_bytes: Annotated[int, SIZE] = Field(
        default=128 << 20, ge=1 << 20, description="the budget for all large messages that are held at once"
    )
    events: Annotated[str, AfterValidator(values.path)] | None = Field(
        default=None, description="a JSON Lines file that gets one record a call"
    )
    store: Annotated[str, AfterValidator(values.store)] | None = Field(
        default=None,
        repr=False,
        description="where originals go: temporary, or a redis:// URL; by default, the cache folder",
    )
    store_max_bytes: Annotated[int, SIZE] = Field(
        default=512 << 20, ge=1, description="the most that the store holds"
    )
    store_ttl_seconds: _Seconds = Field(default=86_400, gt=0, description="how long an original is kept")
    auth_token: Annotated[str, AfterValidator(values.token)] | None = Field(
        default=None, repr=False, description="the bearer token that --listen demands"
    )
    allowed_hosts: _Words = Field(default=(), description="more Host values that --listen accepts")
    allowed_origins: _Words = Field(default=(), description="more Origin values that --listen accepts")
    max_sessions: _Count = Field(default=100, ge=1, description="the most sessions that --listen keeps open")
    session_idle_seconds: _Seconds = Field(default=1800, gt=0, description="when an unused session expires")
    shutdown_seconds: _Seconds = Field(
        default=10, ge=0, description="how long --listen lets calls finish on SIGTERM"
    )


FIELD_NAMES = {
    field.alias or name: name for name, field in Settings.model_fields.items() if not field.exclude
}
FIELDS = {key: Settings.model_fields[name] for key, name in FIELD_NAMES.items()}
"""Every setting, by the key that users write."""

TOOL_KEYS = tuple(key for key, name in FIELD_NAMES.items() if name in ToolSettings.model_fields)
SERVER_KEYS = (*TOOL_KEYS, "client", "max_message_bytes")
"""What may differ between servers behind one guard."""
LISTEN_KEYS = (
    "auth_token",
    "allowed_hosts",
    "allowed_origins",
    "max_sessions",
    "session_idle_seconds",
    "shutdown_seconds",
)
GENERAL_KEYS = tuple(key for key in FIELDS if key != "hidden")
"""What a variable or the top of a file may set."""
FLAG_KEYS = tuple(key for key in GENERAL_KEYS if key != "auth_token")


@dataclass(frozen=True)
class Server:
    name: str
    """Its key in the config file, or else the `name` setting."""
    target: Target
    settings: Settings
    for_tool: Callable[[str], ToolSettings]
    """The settings of one tool, by the upstream's own name for it. Cheap enough for every call."""
    tool_tables: Mapping[str, str] = field(default_factory=dict)
    """The name or glob of each tool table that it heeds, by where that is written."""


@dataclass(frozen=True)
class Config:
    settings: Settings
    """Those of the guard as a whole. With one server, they are that server's."""
    servers: tuple[Server, ...]
    retrieval_tool: str | None
    """`read_clipped_<name>`, or None if no tool retains."""

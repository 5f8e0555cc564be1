"""Every setting, declared once. The config keys, flags and variables are made from these models."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

MIN_RESULT_BYTES = 1024
DEFAULT_RESULT_BYTES = 131_072


class ToolSettings(BaseModel):
    """What can be set for each tool."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    max_tool_result_bytes: int = Field(
        default=DEFAULT_RESULT_BYTES, ge=MIN_RESULT_BYTES, description="the cap on a result, notice included"
    )
    preview_bytes: int | None = Field(
        default=None, ge=MIN_RESULT_BYTES, description="how much to show of a result that is over the cap"
    )
    keep: Literal["head", "tail", "ends"] = Field(
        default="head", description="which part of plain text to show"
    )
    retain: bool = Field(default=True, description="keep originals for the retrieval tool")
    # A model cannot have a field named `validate`.
    validation: Literal["repair", "strict", "off"] = Field(
        default="repair", alias="validate", description="how to check arguments against the tool's schema"
    )
    max_argument_bytes: int = Field(default=1 << 20, ge=256, description="the cap on a call's arguments")
    oversized_arguments: Literal["auto", "shrink", "reject"] = Field(
        default="auto", description="what to do with arguments over their cap"
    )
    hidden: bool = Field(default=False, description="neither list the tool nor let it be called")

    @property
    def preview(self) -> int:
        return min(self.preview_bytes or self.max_tool_result_bytes, self.max_tool_result_bytes)


class Settings(ToolSettings):
    """What can be set for a server, or for the guard as a whole."""

    client: str | None = Field(default=None, description="use the cap and preview that suit this client")
    name: str | None = Field(
        default=None, description="ends the retrieval tool's name, and picks a server table"
    )
    max_message_bytes: int = Field(
        default=256 << 20, ge=1024, description="the limit on one message, either way"
    )
    events: str | None = Field(default=None, description="a JSON Lines file that gets one record a call")
    store: str | None = Field(default=None, description="a redis:// URL, in place of private temporary files")
    store_max_bytes: int = Field(default=512 << 20, ge=1, description="the most that the store holds")
    store_ttl_seconds: float = Field(default=86_400, gt=0, description="how long an original is kept")
    auth_token: str | None = Field(
        default=None, repr=False, description="the bearer token that --listen demands"
    )
    allowed_hosts: tuple[str, ...] = Field(default=(), description="more Host values that --listen accepts")
    allowed_origins: tuple[str, ...] = Field(
        default=(), description="more Origin values that --listen accepts"
    )
    max_sessions: int = Field(default=100, ge=1, description="the most sessions that --listen keeps open")
    session_idle_seconds: float = Field(default=1800, gt=0, description="when an unused session expires")
    shutdown_seconds: float = Field(
        default=10, ge=0, description="how long --listen lets calls finish on SIGTERM"
    )

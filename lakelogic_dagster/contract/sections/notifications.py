"""The `notifications` key: webhooks, and the events that each is told of."""

import re
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from lakelogic_dagster.contract.base import NOT_SUPPORTED, Name, OneOrMore, Section
from lakelogic_dagster.names import nearest

Event = Literal["quarantine", "gate", "service_level", "failure"]
# `apprise` is the format's default, and means that the address tells the kind.
Kind = Literal["webhook", "slack", "teams", "apprise"]

_EVENT_SPELLINGS = {"failed": "failure", "slo_breach": "service_level", "sla_breach": "service_level"}
_ADDRESS = re.compile(r"https?://\S+|env:[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\}\S*", re.IGNORECASE)


def _one_of(choices: tuple[str, ...], spellings: dict[str, str]) -> BeforeValidator:
    """What is near a choice is left to be reported as a slip."""

    def chosen(written: object) -> object:
        if not isinstance(written, str):
            return written
        word = written.strip().lower()
        if not nearest(word, [*choices, *spellings], cutoff=0.8):
            raise ValueError(f"'{written}' {NOT_SUPPORTED}. Choose from: {', '.join(choices[:4])}.")
        return spellings.get(word, word)

    return BeforeValidator(chosen)


def _address(written: str) -> str:
    """It may be a secret, so no message repeats it."""
    if not _ADDRESS.fullmatch(written):
        raise ValueError(
            f"a target other than a webhook {NOT_SUPPORTED}. Give its https:// address, best as ${{NAME}}, "
            "or send the alert from a function of yours with build_alert_sensor."
        )
    return f"${{{written[4:]}}}" if written.lower().startswith("env:") else written


Address = Annotated[Name, AfterValidator(_address)]


class Notification(Section):
    unsupported = frozenset(
        {
            *(f"{part}_template{end}" for part in ("subject", "message", "body") for end in ("", "_file")),
            "template_context",
        }
    )

    type: Annotated[Kind, _one_of(get_args(Kind), {})] = "webhook"
    on_events: OneOrMore[Annotated[Event, _one_of(get_args(Event), _EVENT_SPELLINGS)]] = get_args(Event)
    target: Address | None = Field(default=None, repr=False)
    targets: OneOrMore[Address] = Field(default=(), repr=False)
    # The format's other names for `target`.
    url: Address | None = Field(default=None, repr=False)
    to: Address | None = Field(default=None, repr=False)
    channel: Address | None = Field(default=None, repr=False)

    @model_validator(mode="after")
    def _has_a_target(self) -> Self:
        if not self.addresses:
            raise ValueError("'target' is missing. Add the webhook's address, best as ${NAME}.")
        return self

    @property
    def addresses(self) -> list[str]:
        """As written: a variable is read when an alert is sent."""
        return list(filter(None, [self.target, *self.targets, self.url, self.to, self.channel]))

    def wants(self, event: str) -> bool:
        """A closed gate fails its run too."""
        return event in self.on_events or (event == "gate" and "failure" in self.on_events)

"""The site's half of the protocol: tell its name, unpack 16-bit arrays, keep error text at home."""

from collections.abc import Callable

from flwr.app import ConfigRecord, Context, Error, Message, RecordDict
from flwr.clientapp.typing import ClientAppCallable
from flwr.common.constant import ErrorCode

from flwr_gossip import half_precision
from flwr_gossip.errors import PublicError, logger
from flwr_gossip.protocol import NAME_REQUEST, SITE, read_error, signed_error

_LEGACY_PART = (
    "a legacy client or mod got a Message API message. Build the app with numpy_client_app, and "
    "take LocalDpMod from flwr.clientapp.mod, not flwr.client.mod"
)


def configured_name(context: Context) -> str:
    """Return the node config's ``site``, else a simulation's partition, else the node id."""
    config = context.node_config
    return str(config.get(SITE, config.get("partition-id", context.node_id)))


def gossip_mod(
    message: Message,
    context: Context,
    call_next: ClientAppCallable,
    site_name: Callable[[Context], str] = configured_name,
) -> Message:
    """Tell the site's name when asked, and report an exception by its type alone.

    List it first among an app's mods, so that it also covers the others. An exception's text may
    quote the site's data, so it goes to the site's log; only a ``PublicError``'s text is sent.
    """
    site = None
    try:
        site = site_name(context)
        return _answer(message, context, call_next, site)
    except PublicError as error:
        text = str(error)
        logger.error("Site %r: %s", site, error.__cause__ or error)
    except Exception as error:
        text = f"{type(error).__name__} (the site's log has the details)"
        if isinstance(error, KeyError) and str(error) == "'fitins.parameters'":
            text = _LEGACY_PART
        logger.exception("Site %r failed", site)
    if site is None:
        return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, text), reply_to=message)
    return Message(signed_error(site, text), reply_to=message)


def _answer(message: Message, context: Context, call_next: ClientAppCallable, site: str) -> Message:
    content = message.content
    if NAME_REQUEST in content.get("getpropertiesins.config", ()):
        records = {
            "getpropertiesres.properties": ConfigRecord({SITE: site}),
            "getpropertiesres.status": ConfigRecord({"code": 0, "message": ""}),
        }
        return Message(RecordDict(dict(records)), reply_to=message)
    wants_name = message.metadata.group_id == NAME_REQUEST
    received = half_precision.unpack(content) if half_precision.SCALES_RECORD in content else None
    is_greeting = wants_name and not content
    reply = Message(RecordDict(), reply_to=message) if is_greeting else call_next(message, context)
    if reply.has_error():
        return Message(signed_error(site, read_error(reply.error)[1]), reply_to=message)
    if received is not None:
        half_precision.pack_update(reply.content, received)
    if wants_name:
        reply.content[NAME_REQUEST] = ConfigRecord({SITE: site})
    return reply

"""Stored replies of a guard model that answer the wrong prompt.

Stores of the first format sent a guard's conversation as a chat to every server. On llama-server and Ollama that gives
another prompt than the guard was trained on, yet the reply has the same key as a right one. Two facts tell them apart:
those requests had none of a guard's default parameters, and the server says what it is.
"""

import json
from itertools import islice

from pipeline.calls.endpoints.base import CHAT
from pipeline.calls.endpoints.hosted import HostedEndpoint
from pipeline.calls.job import Job
from pipeline.calls.keys import identity_in, keys_of
from pipeline.calls.request import Reply
from pipeline.calls.store import Store

KEYS_IN_A_QUERY = 500
EXACT, INEXACT = "exact", "inexact"


async def last_outdated_reply(job: Job, store: Store, may_ask_server: bool) -> int:
    """Give the id up to which the job's stored replies do not count, or 0. The right ones all came later."""
    endpoint = job.question.endpoint
    if not isinstance(endpoint, HostedEndpoint) or not (endpoint.needs_exact_prompt and endpoint.server_root):
        return 0
    identity = identity_in(store, endpoint)
    checked_since, chat_prompt = f"prompts checked since {identity}", f"prompt of a chat {identity}"
    if not store.recall([checked_since]):  # replies from now on are right, whatever parameters they show
        store.remember([checked_since], [str(store.newest_reply())])
    last_unchecked = int(store.recall_in_order(checked_since)[0])
    known = store.recall([chat_prompt])
    if not last_unchecked or known == [EXACT]:
        return 0

    suspect = _sent_as_a_chat(job, store, identity, last_unchecked)
    if suspect is None:
        return 0
    last_id, reply = suspect
    if not known and may_ask_server:
        from pipeline.calls.transports.guard_servers import chat_gives_exact_prompt

        if (is_exact := await chat_gives_exact_prompt(endpoint)) is not None:
            known = [EXACT if is_exact else INEXACT]
            store.remember([chat_prompt], known)
    # Unless it is given an alias, llama-server names a model by its file.
    is_inexact = INEXACT in known if known else endpoint.route == CHAT and (reply.served or "").endswith(".gguf")
    return last_id if is_inexact else 0


def _sent_as_a_chat(job: Job, store: Store, identity: str, last_unchecked: int) -> tuple[int, Reply] | None:
    """Find the job's newest reply that shows none of the default parameters, with its id."""
    question = job.question
    defaults = question.endpoint.default_params.keys() - question.endpoint.params.keys()
    keys = (
        key
        for _, row in job.read_rows(job.wanted)
        for key in keys_of(identity, question.request([row]), question.repeats)
    )
    newest = None
    while lot := list(islice(keys, KEYS_IN_A_QUERY)):
        for stored in store.find_all(lot, newest[0] if newest else 0).values():
            is_newest = stored.id > (newest[0] if newest else 0)
            if is_newest and stored.id <= last_unchecked and defaults.isdisjoint(json.loads(stored.reply.sent)):
                newest = stored.id, stored.reply
    return newest

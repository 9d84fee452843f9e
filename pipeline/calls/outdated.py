"""Stored replies that do not count despite their key: a replaced model's, or a guard's to the wrong prompt."""

import json
from collections import defaultdict
from itertools import islice

from pipeline.calls.endpoints.base import CHAT
from pipeline.calls.endpoints.hosted import HostedEndpoint
from pipeline.calls.job import Answers, Job
from pipeline.calls.keys import identity_in, keys_of
from pipeline.calls.request import Reply
from pipeline.calls.store import Store
from pipeline.core.arrays import Ints

KEYS_IN_A_QUERY = 500
EXACT, INEXACT = "exact", "inexact"


class ServedModels:
    """Notices that a provider has put another model behind a name, so that a judge's labels would mix the two."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._endpoints: dict[str, HostedEndpoint] = {}  # by identity, as are the next two
        self._names: defaultdict[str, set[str]] = defaultdict(set)
        self._reply_ids: defaultdict[str, list[Ints]] = defaultdict(list)

    def note(self, job: Job, answers: Answers) -> None:
        if isinstance(endpoint := job.question.endpoint, HostedEndpoint):
            identity = identity_in(self._store, endpoint)
            self._endpoints[identity] = endpoint
            self._names[identity] |= answers.usage.served
            self._reply_ids[identity].append(answers.reply_ids)

    def set_replaced_aside(self) -> list[str]:
        """Set aside the replies of each model that another has followed, and return a message on each judge."""
        messages = []
        for identity, endpoint in self._endpoints.items():
            if len(self._names[identity]) < 2:
                continue
            ids = [reply_id for array in self._reply_ids[identity] for reply_id in array.ravel().tolist()]
            spans = self._store.served_spans(ids)
            newest = max(spans, key=lambda span: span.last_id, default=None)
            if newest is None or newest.name in self._store.recall([f"replacements {identity}"]):
                continue
            older = [span for span in spans if _bare(span.name) != _bare(newest.name)]
            last_old_id = max((span.last_id for span in older), default=0)
            if 0 < last_old_id < newest.first_id:  # the replies of a router, which takes turns, are interleaved
                self._store.set_aside(f"replaced {identity}", last_old_id)
                self._store.remember([f"replacements {identity}"], [newest.name])
                messages.append(
                    f"Judge '{endpoint.judge}' is now answered by {newest.name}, so the rows that "
                    f"{', '.join(span.name for span in older)} answered are asked again."
                )
        return messages


def _bare(model: str) -> str:
    """Routes differ in whether they put a provider or a folder before a model's name, or Ollama's tag after it."""
    return model.rpartition("/")[2].casefold().removesuffix(":latest")


async def last_outdated_reply(job: Job, store: Store, may_ask_server: bool) -> int:
    """Give the id up to which the job's stored replies do not count, or 0."""
    endpoint = job.question.endpoint
    if not isinstance(endpoint, HostedEndpoint):
        return 0
    last_id = store.set_aside_up_to(f"replaced {identity_in(store, endpoint)}")
    if endpoint.needs_exact_prompt and endpoint.server_root:
        return max(last_id, await _last_reply_to_wrong_prompt(job, endpoint, store, may_ask_server))
    return last_id


async def _last_reply_to_wrong_prompt(job: Job, endpoint: HostedEndpoint, store: Store, may_ask_server: bool) -> int:
    """Stores of the first format hold replies to a guard's conversation that was sent as a chat, whatever the server.

    On llama-server and Ollama that is not the prompt that the guard was trained on. Two facts tell these replies from
    right ones, which all came later: their requests had no default parameters, and the server says what it is.
    """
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

"""Chats through OpenAI's Python SDK. Arguments: base URL, key."""

import sys

import openai

PLAN = "1. Export é🚀\n2. Import"
base_url, key = sys.argv[1:]
# Strict validation holds every reply and chunk to the SDK's own types.
client = openai.OpenAI(base_url=base_url, api_key=key, max_retries=0, _strict_response_validation=True)


def ask(text, **options):
    return client.chat.completions.create(model="deputy", messages=[{"role": "user", "content": text}], **options)


def raises(kind, work):
    try:
        work()
    except kind:
        return
    raise AssertionError(f"no {kind.__name__}")


assert [model.id for model in client.models.list()] == ["deputy", "deputy-plain"]
assert client.models.retrieve("deputy").id == "deputy"

reply = ask("Plan it.")
assert (reply.choices[0].message.content, reply.choices[0].finish_reason, reply.usage.total_tokens) == (PLAN, "stop", 42), reply

chunks = list(ask("Plan it.", stream=True, stream_options={"include_usage": True}))
assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1]) == PLAN, chunks
assert chunks[-1].choices == [] and chunks[-1].usage.total_tokens == 42, chunks

with client.chat.completions.stream(model="deputy", messages=[{"role": "user", "content": "Plan it."}]) as stream:
    assert stream.get_final_completion().choices[0].message.content == PLAN

raises(openai.APIError, lambda: list(ask("break", stream=True)))
raises(openai.InternalServerError, lambda: ask("break"))
raises(openai.BadRequestError, lambda: ask(""))
raises(openai.AuthenticationError, lambda: client.with_options(api_key="wrong").models.list())
print("passed")

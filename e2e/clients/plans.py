"""Keeps a plan through MCP's Python SDK. Arguments: those of connect. Input: three updates."""

import asyncio
import json
import sys

from connect import call, connect

updates = json.load(sys.stdin)


async def main():
    async with connect() as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert names >= {"update_plan", "get_entity", "list_entities", "plan"}, names
        assert await call(client, "list_entities", {"type": "plan"}) == {"plans": []}
        expected = {}
        for update, version in zip(updates, [1, 2, 2], strict=True):
            await call(client, "update_plan", update)
            expected |= update | {"version": version}
            plan = await call(client, "get_entity", {"type": "plan", "name": update["name"]})
            assert {key: plan[key] for key in expected} == expected, plan
        assert (await client.call_tool("update_plan", {"name": "x", "status": "done"})).is_error
        (resource,) = (await client.list_resources()).resources
        assert expected["body"] in (await client.read_resource(resource.uri)).contents[0].text
    print("passed")


asyncio.run(main())

"""Keeps a plan through MCP's Python SDK. Arguments: "http" URL KEY, or "stdio" COMMAND... Input: three updates."""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import create_mcp_http_client, streamable_http_client

kind, target, *rest = sys.argv[1:]
updates = json.load(sys.stdin)


async def main():
    if kind == "http":
        transport = streamable_http_client(target, http_client=create_mcp_http_client(headers={"Authorization": f"Bearer {rest[0]}"}))
    else:
        transport = stdio_client(StdioServerParameters(command=target, args=rest))
    async with Client(transport) as client:

        async def call(tool, arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error and json.loads(result.content[0].text) == result.structured_content, result
            return result.structured_content

        names = {tool.name for tool in (await client.list_tools()).tools}
        assert names >= {"update_plan", "get_entity", "list_entities", "plan"}, names
        assert await call("list_entities", {"type": "plan"}) == {"plans": []}
        expected = {}
        for update, version in zip(updates, [1, 2, 2], strict=True):
            await call("update_plan", update)
            expected |= update | {"version": version}
            plan = await call("get_entity", {"type": "plan", "name": update["name"]})
            assert {key: plan[key] for key in expected} == expected, plan
        assert (await client.call_tool("update_plan", {"name": "x", "status": "done"})).is_error
        (resource,) = (await client.list_resources()).resources
        assert expected["body"] in (await client.read_resource(resource.uri)).contents[0].text
    print("passed")


asyncio.run(main())

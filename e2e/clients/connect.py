"""Connects MCP's Python SDK. Arguments: "http" URL KEY, or "stdio" COMMAND..."""

import json
import sys

from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import create_mcp_http_client, streamable_http_client


def connect():
    kind, target, *rest = sys.argv[1:]
    if kind == "http":
        return Client(streamable_http_client(target, http_client=create_mcp_http_client(headers={"Authorization": f"Bearer {rest[0]}"})))
    return Client(stdio_client(StdioServerParameters(command=target, args=rest)))


async def call(client, tool, arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error and json.loads(result.content[0].text) == result.structured_content, result
    return result.structured_content

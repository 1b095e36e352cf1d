"""Layer 3: every sample, through a LangChain agent."""

import pytest

pytestmark = pytest.mark.layer3


async def test_chinese_text_reaches_the_model(mcp_agent):
    run = await mcp_agent.run("杭州有什么名胜?", script=[("getCityInfo", {"city": "杭州"})])
    assert "西湖" in run.calls[0].result


async def test_the_model_is_told_why_a_call_failed(mcp_agent):
    run = await mcp_agent.run("What is 1 divided by 0?", script=[("calculate", {"a": 1, "b": 0, "operation": "divide"})])
    assert run.calls[0].is_error
    assert "zero" in run.calls[0].result


async def test_a_real_model_multiplies_in_one_call(mcp_agent):
    """Without a script it takes [model], whose replies are replayed unless the run has --mcp-model=live."""
    run = await mcp_agent.run("What is 18 times 7?")
    assert [(call.name, call.arguments["operation"]) for call in run.calls] == [("calculate", "multiply")]
    assert "126" in run.answer

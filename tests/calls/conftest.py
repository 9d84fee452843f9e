import pytest

from pipeline.calls import batch as runner


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(runner, "FIRST_POLL_SECONDS", 0.01)


@pytest.fixture
def provider_keys(monkeypatch):
    for name in ("OPENAI", "ANTHROPIC", "DEEPSEEK", "GROQ", "MISTRAL", "OPENROUTER", "GEMINI", "XAI"):
        monkeypatch.setenv(f"{name}_API_KEY", "a-key-for-tests")

"""What the drivers need to reach the scripted model through each provider's client."""

import ssl
from functools import cache

from tests.frameworks.contract import MODEL


@cache
def tls():
    """A client that is given none loads every certificate, which costs more than a whole test."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@cache
def aws_session():
    import boto3

    return boto3.Session("none", "none", region_name="us-east-1")


@cache
def bedrock_client(origin):
    return aws_session().client("bedrock-runtime", endpoint_url=origin)


def gemini_options(origin):
    transport = {"verify": tls(), "ssl": tls()}
    options = {"base_url": origin, "client_args": {"verify": tls()}, "async_client_args": transport}
    return {"api_key": "none", "vertexai": False, "http_options": options}


def gemini_client(origin):
    from google import genai

    return genai.Client(**gemini_options(origin))


def litellm_options(origin):
    """A provider that LiteLLM reaches with no other client below it."""
    return {"model": f"anthropic/{MODEL}", "api_base": origin, "api_key": "none", "max_tokens": 100}


@cache
def openai_client(base_url):
    import openai

    return openai.OpenAI(base_url=base_url, api_key="none")


def async_http():
    """It belongs to one event loop, so it cannot be shared."""
    import openai

    return openai.DefaultAsyncHttpxClient(verify=tls())

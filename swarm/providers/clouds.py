"""Claude on Amazon Bedrock, Google Vertex AI and Microsoft Foundry, through the Anthropic SDK's clients for them."""

import os
import re
from pathlib import Path
from typing import Any

from swarm.providers import Endpoint, NoCredentials, is_switched_on
from swarm.providers.anthropic import AnthropicProvider
from swarm.providers.base import ProviderError, TransientError
from swarm.providers.http import NO_KEY
from swarm.providers.models import uses_mantle
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.text import headline

# Each client is imported where it is made, since a team has use for one of them at most.


def _gateway_token(cloud: str) -> str | None:
    """Behind a gateway that holds the cloud's credentials, Claude Code signs nothing. Nor do we."""
    if is_switched_on(os.environ, f"CLAUDE_CODE_SKIP_{cloud}_AUTH"):
        return os.environ.get("ANTHROPIC_AUTH_TOKEN") or NO_KEY
    return None


class CloudProvider(AnthropicProvider):
    has_models_api = False
    login_packages: tuple[str, ...] = ()  # whose errors the SDK lets through
    login_advice = ""

    def __init__(self, cache: Path | None = None, endpoint: Endpoint | None = None) -> None:
        super().__init__(cache, endpoint)
        if self.client.base_url.host.endswith((".amazonaws.com", ".api.aws", ".googleapis.com", ".azure.com")):
            self.client._custom_headers = {}  # ANTHROPIC_CUSTOM_HEADERS are for a gateway, and may hold its key

    def _login_error(self, error: Exception) -> ProviderError | None:
        is_of_login = type(error).__module__.startswith(self.login_packages)
        if is_of_login and re.search("Connect|Timeout", type(error).__name__):
            return TransientError("no connection to the cloud's login")
        if is_of_login or (isinstance(error, RuntimeError) and "Could not resolve" in str(error)):
            return ProviderError(
                f"The cloud's credentials cannot be used: {headline(str(error), 300)} {self.login_advice}"
            )
        return None


class BedrockProvider(CloudProvider):
    seller, key_name, address_setting = "aws", "AWS credential", "AWS_REGION"
    login_packages = ("botocore.exceptions",)
    login_advice = "Log in with the AWS CLI, or export AWS_BEARER_TOKEN_BEDROCK and then shut down and resume."

    def _make_client(self, **options: Any) -> Any:
        from anthropic.lib.bedrock import AsyncAnthropicBedrock, AsyncAnthropicBedrockMantle

        client = AsyncAnthropicBedrockMantle if uses_mantle(os.environ) else AsyncAnthropicBedrock
        return client(api_key=_gateway_token("BEDROCK"), **options)


class VertexProvider(CloudProvider):
    seller, key_name, address_setting = "google", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUD_ML_REGION"
    login_packages = ("google.auth",)
    login_advice = "Run `gcloud auth application-default login`."

    def _make_client(self, **options: Any) -> Any:
        from anthropic.lib.vertex import AsyncAnthropicVertex

        for variable in ("ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION"):
            if not os.environ.get(variable):
                raise SwarmError(f"Vertex AI needs {variable}. Export it and try again.")
        token = _gateway_token("VERTEX") or os.environ.get("CLOUDSDK_AUTH_ACCESS_TOKEN") or None
        return AsyncAnthropicVertex(access_token=token, **options)


class FoundryProvider(CloudProvider):
    seller, key_name, address_setting = "azure", "ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_RESOURCE"

    def _make_client(self, **options: Any) -> Any:
        from anthropic.lib.foundry import AsyncAnthropicFoundry

        if key := os.environ.get(self.key_name):
            return AsyncAnthropicFoundry(api_key=key, **options)
        if token := os.environ.get("ANTHROPIC_FOUNDRY_AUTH_TOKEN") or _gateway_token("FOUNDRY"):
            return AsyncAnthropicFoundry(azure_ad_token_provider=lambda: token, **options)
        raise NoCredentials(self.key_name)

"""How the worker reaches its cluster. Nothing of this is in the ledger."""

import os

import httpx2
from lightkube.config.client_adapter import ConnectionParams
from lightkube.config.kubeconfig import DEFAULT_KUBECONFIG, KubeConfig, SingleConfig
from lightkube.core.exceptions import ConfigError
from yaml import YAMLError  # type: ignore[import-untyped, unused-ignore]

from jobledger.adapters.executors.kubernetes.api import Api
from jobledger.adapters.executors.kubernetes.settings import Settings
from jobledger.domain.errors import Refused


def connect(settings: Settings) -> Api:
    # Each running job keeps a connection open for its log.
    limits = httpx2.Limits(max_connections=None)
    try:
        config = _find(settings.context)
        given = ConnectionParams(httpx2.Timeout(30, connect=5)).httpx_params(config)
    except YAMLError:
        # Its message would quote the file, tokens and all.
        raise Refused("the worker's kubeconfig is not valid YAML: mend it") from None
    except (ConfigError, OSError, LookupError, TypeError, ValueError, AssertionError) as error:
        raise Refused(
            f"the worker's kubeconfig cannot be used ({error}): name a good one with KUBECONFIG"
        ) from None
    client = httpx2.AsyncClient(**given, limits=limits)
    return Api(client, settings.namespace or config.namespace)


def _find(context: str | None) -> SingleConfig:
    """As kubectl does, a kubeconfig comes before a pod's service account."""
    named = (os.environ.get("KUBECONFIG") or DEFAULT_KUBECONFIG).split(os.pathsep)
    configs = [KubeConfig.from_file(n) for n in named if os.path.isfile(os.path.expanduser(n))]
    if not configs and "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ:
        configs = [KubeConfig.from_service_account()]
    if not configs:
        raise ConfigError(f"there is no {' or '.join(named)}")
    wanted = context or next(filter(None, (config.current_context for config in configs)), None)
    found = next((config for config in configs if wanted in config.contexts), configs[0]).get(
        wanted
    )
    assert found is not None
    return found

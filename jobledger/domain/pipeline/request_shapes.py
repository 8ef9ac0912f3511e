"""The parts of SageMaker's requests that matter away from it, under their own names."""

from typing import Any

from msgspec import Struct, field


class _Shape(Struct, frozen=True, rename="pascal"):
    pass


class Cluster(_Shape, frozen=True):
    instance_type: str = ""
    instance_count: int | str = 1
    instance_groups: Any = None


class Stopping(_Shape, frozen=True):
    max_runtime_in_seconds: int | str | None = None


class S3(_Shape, frozen=True):
    s3_uri: str
    local_path: str = ""
    s3_data_type: str = "S3Prefix"
    s3_input_mode: str = "File"
    s3_data_distribution_type: str = "FullyReplicated"


class DataSource(_Shape, frozen=True):
    s3_data_source: S3 | None = None


class Input(_Shape, frozen=True):
    input_name: str
    s3_input: S3 | None = None


class Output(_Shape, frozen=True):
    output_name: str
    s3_output: S3 | None = None


class Outputs(_Shape, frozen=True):
    outputs: list[Output] = []


class Program(_Shape, frozen=True):
    """An `AppSpecification`, or an `AlgorithmSpecification`."""

    image_uri: str = ""
    training_image: str = ""
    training_input_mode: str = "File"
    container_entrypoint: list[Any] = []
    container_arguments: list[Any] = []
    metric_definitions: list["Metric"] = []


class Metric(_Shape, frozen=True):
    name: str
    regex: str


class Resources(_Shape, frozen=True):
    cluster_config: Cluster


class Network(_Shape, frozen=True):
    enable_network_isolation: bool | str = False


class Processing(_Shape, frozen=True):
    app_specification: Program
    processing_resources: Resources
    processing_inputs: list[Input] = []
    processing_output_config: Outputs = Outputs()
    stopping_condition: Stopping = Stopping()
    environment: dict[str, Any] | None = None
    network_config: Network = Network()


class Channel(_Shape, frozen=True):
    channel_name: str
    data_source: DataSource
    content_type: str | None = None
    input_mode: str | None = None
    record_wrapper_type: str = "None"


class Destination(_Shape, frozen=True):
    s3_output_path: str
    compression_type: str = "GZIP"
    accept: str | None = None
    assemble_with: str = "None"


class Training(_Shape, frozen=True):
    algorithm_specification: Program
    resource_config: Cluster
    output_data_config: Destination
    input_data_config: list[Channel] = []
    hyper_parameters: dict[str, Any] = {}
    stopping_condition: Stopping = Stopping()
    checkpoint_config: S3 | None = None
    environment: dict[str, Any] | None = None
    enable_network_isolation: bool | str = False


class Records(_Shape, frozen=True):
    data_source: DataSource
    content_type: str | None = None
    compression_type: str = "None"
    split_type: str = "None"


class Client(_Shape, frozen=True):
    invocations_timeout_in_seconds: int | str = 600


class Transform(_Shape, frozen=True):
    transform_input: Records
    transform_output: Destination
    transform_resources: Cluster
    batch_strategy: str | None = None
    payload: int | str | None = field(default=None, name="MaxPayloadInMB")
    model_client_config: Client = Client()
    data_processing: dict[str, str] = {}
    environment: dict[str, Any] | None = None


class Container(_Shape, frozen=True):
    image: str = ""
    model_data_url: str | None = None
    model_data_source: Any = None
    environment: dict[str, Any] | None = None


class Model(_Shape, frozen=True):
    primary_container: Container | None = None
    containers: list[Container] = []
    enable_network_isolation: bool | str = False

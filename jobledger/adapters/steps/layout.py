"""What SageMaker gives a program: its configuration files, its variables and its arguments."""

import inspect
import json
import os
from typing import Any

from jobledger.adapters.steps import transformer
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.work import Work
from jobledger.domain.pipeline import request_shapes as shapes
from jobledger.domain.pipeline.requests import (
    ANSWERS,
    CODE,
    HOST,
    MODEL,
    RECORDS,
    ROOT,
    Task,
    loose,
)

#: What an image's own entry point is given, if the request gives it nothing.
DEFAULT_ARGUMENTS = {"Training": ("train",), "Transform": ("serve",)}


def lay_out(ml: str, work: Work, task: Task, spec: Spec) -> tuple[list[str], dict[str, str]]:
    """Write the files under `ml`. Gives the variables, and the command unless the image has it."""
    resources = {"current_host": HOST, "hosts": [HOST], "network_interface_name": "lo"}
    request, command = task.request, [*task.entrypoint, *task.arguments] if task.entrypoint else []
    os.makedirs(f"{ml}/output", exist_ok=True)
    if isinstance(request, shapes.Transform):
        if task.is_served:
            return [], _serving(request) | task.env
        os.makedirs(f"{ml}/code", exist_ok=True)
        return ["python3", "-c", *client(task, ROOT)], {"SM_MODEL_DIR": MODEL} | task.env
    if not isinstance(request, shapes.Training):
        job = json.loads(bytes(work.request)) | {"ProcessingJobName": work.name}
        _write(f"{ml}/config", processingjobconfig=job, resourceconfig=resources)
        return command, task.env
    channels = {
        each.channel_name: {
            "TrainingInputMode": "File",
            "S3DistributionType": "FullyReplicated",
            "RecordWrapperType": "None",
        }
        | ({"ContentType": each.content_type} if each.content_type else {})
        for each in request.input_data_config
    }
    _write(
        f"{ml}/input/config",
        hyperparameters=task.hyperparameters, inputdataconfig=channels, resourceconfig=resources,
    )  # fmt: skip
    given = sorted(task.hyperparameters.items())
    own = {name: loose(value) for name, value in given if not name.startswith("sagemaker_")}
    arguments = [word for name, value in own.items() for word in (f"--{name}", _text(value))]
    directories = {name: f"{ROOT}/input/data/{name}" for name in channels}
    known: dict[str, Any] = resources | {
        "model_dir": MODEL, "module_dir": CODE, "input_dir": f"{ROOT}/input",
        "input_config_dir": f"{ROOT}/input/config", "output_dir": f"{ROOT}/output",
        "output_data_dir": f"{ROOT}/output/data", "num_cpus": spec.cpus, "num_gpus": spec.gpus,
        "input_data_config": channels, "resource_config": resources,
        "user_entry_point": task.program or "",
    }  # fmt: skip
    whole = {"hyperparameters": own, "channel_input_dirs": directories, "job_name": work.name}
    known |= {"training_env": known | whole, "hps": own, "channels": sorted(channels)}
    known |= {"user_args": arguments} | {f"hp_{name}": value for name, value in own.items()}
    known |= {f"channel_{name}": path for name, path in directories.items()}
    env = {f"SM_{name.upper()}": _text(value) for name, value in known.items()}
    if task.program and not command:
        interpreter = "sh" if task.program.endswith(".sh") else "python3"
        command = [interpreter, f"{CODE}/{task.program}", *arguments]
    return command, env | {"TRAINING_JOB_NAME": work.name} | task.env


def client(task: Task, ml: str) -> list[str]:
    """The program that feeds a Transform's model, and its argument. It finds the layout at `ml`."""
    request = task.request
    assert isinstance(request, shapes.Transform)
    records, output = request.transform_input, request.transform_output
    plan = {
        "program": task.program, "code": CODE, "model": MODEL,
        "records": ml + RECORDS.removeprefix(ROOT), "answers": ml + ANSWERS.removeprefix(ROOT),
        "type": records.content_type or "application/octet-stream", "accept": output.accept,
        "splits": records.split_type == "Line", "is_gzip": records.compression_type == "Gzip",
        "joins": output.assemble_with == "Line", "strategy": request.batch_strategy,
        "payload": request.payload,
        "timeout": request.model_client_config.invocations_timeout_in_seconds,
    }  # fmt: skip
    return [inspect.getsource(transformer), json.dumps(plan)]


def _serving(request: shapes.Transform) -> dict[str, str]:
    is_single = request.batch_strategy == "SingleRecord"
    return {
        "SAGEMAKER_BATCH": "true",
        "SAGEMAKER_BATCH_STRATEGY": "SINGLE_RECORD" if is_single else "MULTI_RECORD",
        "SAGEMAKER_MAX_PAYLOAD_IN_MB": str(6 if request.payload is None else request.payload),
        "SAGEMAKER_MAX_CONCURRENT_TRANSFORMS": "1",
    }


def _text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, dict | list) else str(value)


def _write(directory: str, **documents: Any) -> None:
    os.makedirs(directory, exist_ok=True)
    for name, document in documents.items():
        with open(f"{directory}/{name}.json", "w") as file:
            json.dump(document, file)

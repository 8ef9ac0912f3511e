"""What SageMaker gives a program: its configuration files, its variables and its arguments."""

import inspect
import json
import os
from typing import Any

from jobledger.adapters.steps import transformer
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.work import Work
from jobledger.domain.pipeline import request_shapes as shapes
from jobledger.domain.pipeline.requests import ANSWERS, CODE, MODEL, RECORDS, ROOT, Task, loose

_HOST = "algo-1"


def lay_out(ml: str, work: Work, task: Task, spec: Spec) -> tuple[list[str], dict[str, str]]:
    """Write the files under `ml`. Gives the variables, and the command unless the image has it."""
    resources = {"current_host": _HOST, "hosts": [_HOST], "network_interface_name": "lo"}
    request, command = task.request, [*task.entrypoint, *task.arguments] if task.entrypoint else []
    os.makedirs(f"{ml}/output", exist_ok=True)
    if isinstance(request, shapes.Transform):
        os.makedirs(f"{ml}/code", exist_ok=True)
        return _transform(request, task), {"SM_MODEL_DIR": MODEL} | task.env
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


def _transform(request: shapes.Transform, task: Task) -> list[str]:
    records, output = request.transform_input, request.transform_output
    plan = {
        "program": task.program, "code": CODE, "model": MODEL, "records": RECORDS,
        "answers": ANSWERS, "type": records.content_type or "application/octet-stream",
        "accept": output.accept or "application/json", "splits": records.split_type == "Line",
        "is_gzip": records.compression_type == "Gzip", "joins": output.assemble_with == "Line",
        "is_single": request.batch_strategy == "SingleRecord",
        "most": int(request.payload) << 20 or 1 << 62,
    }  # fmt: skip
    return ["python3", "-c", inspect.getsource(transformer), json.dumps(plan)]


def _text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, dict | list) else str(value)


def _write(directory: str, **documents: Any) -> None:
    os.makedirs(directory, exist_ok=True)
    for name, document in documents.items():
        with open(f"{directory}/{name}.json", "w") as file:
            json.dump(document, file)

"""A small file in each format, with accents in it, and a way to see what one means."""

import json
from pathlib import Path

import msgspec

from jobledger.adapters.formats import what_if
from jobledger.adapters.formats.reading import read_file, read_pipeline

JOB = """\
name: café
command: [python, fit.py, --rate, 0.10]
cpus: 2
memory: 1gb
walltime: 90m
never_twice: true
env:
  GREETING: héllo there
labels: {team: lab}
"""
JOBS = {
    "jobs": [
        {"name": "café", "command": "echo hi", "cpus": 2, "hold": True, "array": "1-3"},
        {"function": "lab.fit:main", "args": [1, "é"], "kwargs": {"rate": 0.5}},
    ]
}
PBS = """\
#!/bin/bash
#PBS -N café
#PBS -l select=2:ncpus=4:mem=2gb
#PBS -l walltime=01:30:00
#PBS -v A=1,B='x,y'
#PBS -W depend=afterok:7
#PBS -J 1-4
#PBS -j oe
echo héllo
"""
SLURM = """\
#!/bin/bash
#SBATCH --job-name=café
#SBATCH -n 4 --mem=2G
#SBATCH --time=1-00:00:00
#SBATCH --gres=gpu:a100:2
#SBATCH --export=ALL,A=1
#SBATCH --array=1-4%2
echo héllo
"""
JDL = """\
JobName = "café_%n";
Executable = "fit.sh";
Arguments = "--rate %s";
Parameters = {1, 2};
InputSandbox = {"fit.sh", "LFN:/lab/a"};
OutputSandbox = {"std.out"};
NumberOfProcessors = 2;
Tags = {"GPU"};
"""
SITES = """\
sites:
  hpc:
    executor: slurm
    cpus: 64
    memory: 256gb
    tags: [fast]
    profiles:
      env: {GREETING: héllo}
"""
CATALOG = """\
pegasus: "5.0"
sites:
  - name: hpc
    arch: x86_64
    os.type: linux
    directories:
      - type: sharedScratch
        path: /scratch/café
        fileServers:
          - {url: "file:///scratch", operation: put}
    grids:
      - {type: batch, contact: head.example, scheduler: slurm, jobtype: compute}
    profiles:
      env: {GREETING: héllo}
"""
XML_CATALOG = """\
<?xml version="1.0" encoding="UTF-8"?>
<sitecatalog xmlns="http://pegasus.isi.edu/schema/sitecatalog" version="4.1">
  <site handle="hpc" arch="x86_64" os="LINUX">
    <grid type="batch" contact="head.example" scheduler="slurm" jobtype="compute"/>
    <directory type="shared-scratch" path="/scratch/café">
      <file-server operation="put" url="file:///scratch"/>
    </directory>
    <profile namespace="env" key="GREETING">héllo</profile>
  </site>
</sitecatalog>
"""
TFJOB = """\
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: mnist
spec:
  runPolicy: {activeDeadlineSeconds: 60}
  tfReplicaSpecs:
    Worker:
      replicas: 3
      template:
        spec:
          containers:
            - name: tensorflow
              image: mnist:1.10
              command: [python, café.py]
              resources:
                limits: {cpu: 500m, memory: 2Gi}
"""
SPACE = {
    "rate": {"_type": "loguniform", "_value": [1e-05, 0.1]},
    "kind": {
        "_type": "choice",
        "_value": ["café", {"_name": "deep", "n": {"_type": "randint", "_value": [1, 9]}}],
    },
}
EXPERIMENT = """\
name: café
goal: maximize
tuner: tpe
max_trials: 24
early_stop: {name: median, first_step: 5}
search_space:
  rate: {_type: loguniform, _value: [1e-5, 0.1]}
  bias: {_type: choice, _value: [true, false]}
trial:
  command: [python, train.py]
"""
NNI_V1 = """\
experimentName: café
trialConcurrency: 2
maxExecDuration: 1h
maxTrialNum: 10
trainingServicePlatform: local
useAnnotation: false
searchSpace:
  rate: {_type: uniform, _value: [0.1, 0.5]}
tuner:
  builtinTunerName: TPE
  classArgs:
    optimize_mode: maximize
trial:
  command: python3 train.py
  codeDir: .
  gpuNum: 0
"""
NNI_V2 = """\
experimentName: café
searchSpace:
  rate: {_type: uniform, _value: [0.1, 0.5]}
trialCommand: python3 train.py
trialConcurrency: 2
maxTrialNumber: 10
tuner:
  name: TPE
  classArgs:
    optimize_mode: maximize
assessor:
  name: Medianstop
trainingService:
  platform: local
"""
PIPELINE = """\
name: line
parameters:
  limit: 0.5
steps:
  sample:
    command: echo café ${{ parameters.limit }} > points.json
    writes: [points.json]
    cache: true
  fit:
    command: [python3, fit.py]
    reads: [points.json]
    retry: 2
    property_files: {report: report.json}
  good:
    if: steps.fit.files.report.error < parameters.limit
    then:
      publish:
        register: {group: line, model: model.json}
    else:
      give-up:
        fail: too wide
"""
_ERROR = {"PropertyFile": {"Get": "Steps.fit.PropertyFiles.report"}, "Path": "error"}
SAGEMAKER = {
    "Version": "2020-12-01",
    "Parameters": [{"Name": "Limit", "Type": "Float", "DefaultValue": 0.5}],
    "Steps": [
        {
            "Name": "fit",
            "Type": "Processing",
            "Arguments": {
                "AppSpecification": {"ImageUri": "fit:1", "ContainerArguments": ["café"]},
                "ProcessingOutputConfig": {
                    "Outputs": [
                        {
                            "OutputName": "out",
                            "S3Output": {"S3Uri": "s3://b/out", "LocalPath": "/opt/ml/out"},
                        }
                    ]
                },
            },
            "PropertyFiles": [
                {"PropertyFileName": "report", "OutputName": "out", "FilePath": "r.json"}
            ],
            "CacheConfig": {"Enabled": True, "ExpireAfter": "P30D"},
            "RetryPolicies": [{"ExceptionType": ["Step.THROTTLING"], "MaxAttempts": 3}],
        },
        {
            "Name": "good",
            "Type": "Condition",
            "Arguments": {
                "Conditions": [
                    {
                        "Type": "LessThan",
                        "LeftValue": {"Std:JsonGet": _ERROR},
                        "RightValue": {"Get": "Parameters.Limit"},
                    }
                ],
                "IfSteps": [],
                "ElseSteps": [{"Name": "no", "Type": "Fail", "Arguments": {"ErrorMessage": "é"}}],
            },
        },
    ],
}
WORKFLOW = """\
pegasus: "5.0"
name: flow
transformationCatalog:
  transformations:
    - name: count
      sites:
        - {name: local, pfn: /usr/bin/wc}
jobs:
  - type: job
    id: a
    name: count
    arguments: [-l, café]
    uses:
      - {lfn: words, type: output}
    profiles:
      pegasus: {cores: 2, memory: 2 GB}
  - type: job
    id: b
    name: count
jobDependencies:
  - id: a
    children: [b]
"""
WFFORMAT = {
    "name": "flow",
    "schemaVersion": "1.5",
    "workflow": {
        "specification": {
            "tasks": [
                {"id": "a", "children": ["b"], "outputFiles": ["café"]},
                {"id": "b", "parents": ["a"]},
                {"id": "c", "inputFiles": ["café"]},
            ]
        },
        "execution": {
            "tasks": [
                {"id": id, "coreCount": 2, "command": {"program": "wc", "arguments": ["-l"]}}
                for id in "abc"
            ]
        },
    },
}
WHAT_IF = """\
sites:
  local:
    cpus: 16
    memory: 64gb
add_sites:
  cloud:
    cpus: 32
limits:
  - max_run=[u:rené=20]
order: fair-share
backfill: true
half_life: 7d
group_shares:
  physics: 3
"""


def _json(value):
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def _what_if(path):
    with what_if.opened(path) as scenario:
        return scenario


#: By file name: its text, and what reads it.
EVERY_FORMAT = {
    "job.yaml": (JOB, read_file),
    "jobs.json": (_json(JOBS), read_file),
    "job.pbs": (PBS, read_file),
    "job.slurm": (SLURM, read_file),
    "job.jdl": (JDL, read_file),
    "sites.yaml": (SITES, read_file),
    "catalog.yaml": (CATALOG, read_file),
    "catalog.xml": (XML_CATALOG, read_file),
    "tfjob.yaml": (TFJOB, read_file),
    "space.json": (_json(SPACE), read_file),
    "experiment.yaml": (EXPERIMENT, read_file),
    "nni-v1.yaml": (NNI_V1, read_file),
    "nni-v2.yaml": (NNI_V2, read_file),
    "pipeline.yaml": (PIPELINE, read_pipeline),
    "sagemaker.json": (_json(SAGEMAKER), read_pipeline),
    "workflow.yaml": (WORKFLOW, read_pipeline),
    "wfformat.json": (_json(WFFORMAT), read_pipeline),
    "what-if.yaml": (WHAT_IF, _what_if),
}


def meaning(name, data):
    """What these bytes mean, as plain data. The file is written in the current directory."""
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    found = EVERY_FORMAT[name][1](name)
    return json.loads(msgspec.json.encode(found, enc_hook=dict, order="deterministic"))

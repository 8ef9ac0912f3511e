"""The members of SageMaker's Describe responses. A test compares them with botocore's model."""

#: The botocore whose model they are from. A later one may have more.
BOTOCORE = "1.44.23"

#: `Name` is a single value, `Name=Shape` has members, and `Name=Shape[]` is a list of such.
#: What lies inside `Name=*` is not checked.
_TABLE = """
DescribeProcessingJobResponse: ProcessingInputs=ProcessingInput[]
    ProcessingOutputConfig=ProcessingOutputConfig ProcessingJobName
    ProcessingResources=ProcessingResources StoppingCondition=ProcessingStoppingCondition
    AppSpecification=AppSpecification Environment=* NetworkConfig=* RoleArn ExperimentConfig=*
    ProcessingJobArn ProcessingJobStatus ExitMessage FailureReason ProcessingEndTime
    ProcessingStartTime LastModifiedTime CreationTime MonitoringScheduleArn AutoMLJobArn
    TrainingJobArn
ProcessingInput: InputName AppManaged S3Input=ProcessingS3Input DatasetDefinition=*
ProcessingS3Input: S3Uri LocalPath S3DataType S3InputMode S3DataDistributionType S3CompressionType
ProcessingOutputConfig: Outputs=ProcessingOutput[] KmsKeyId
ProcessingOutput: OutputName S3Output=ProcessingS3Output FeatureStoreOutput=* AppManaged
ProcessingS3Output: S3Uri LocalPath S3UploadMode
ProcessingResources: ClusterConfig=ProcessingClusterConfig
ProcessingClusterConfig: InstanceCount InstanceType VolumeSizeInGB VolumeKmsKeyId
    InstancePreferences=* SelectedInstanceType SelectedInstanceCount
ProcessingStoppingCondition: MaxRuntimeInSeconds
AppSpecification: ImageUri ContainerEntrypoint=* ContainerArguments=*
DescribeTrainingJobResponse: TrainingJobName TrainingJobArn TuningJobArn LabelingJobArn
    AutoMLJobArn ModelArtifacts=ModelArtifacts TrainingJobStatus SecondaryStatus FailureReason
    HyperParameters=* AlgorithmSpecification=AlgorithmSpecification RoleArn
    InputDataConfig=Channel[] OutputDataConfig=OutputDataConfig ResourceConfig=ResourceConfig
    WarmPoolStatus=* VpcConfig=* StoppingCondition=StoppingCondition CreationTime TrainingStartTime
    TrainingEndTime LastModifiedTime SecondaryStatusTransitions=* FinalMetricDataList=MetricData[]
    EnableNetworkIsolation EnableInterContainerTrafficEncryption EnableManagedSpotTraining
    CheckpointConfig=CheckpointConfig TrainingTimeInSeconds BillableTimeInSeconds
    BillableTokenCount DebugHookConfig=* ExperimentConfig=* DebugRuleConfigurations=*
    TensorBoardOutputConfig=* DebugRuleEvaluationStatuses=* ProfilerConfig=*
    ProfilerRuleConfigurations=* ProfilerRuleEvaluationStatuses=* ProfilingStatus Environment=*
    RetryStrategy=* RemoteDebugConfig=* InfraCheckConfig=* ServerlessJobConfig=* MlflowConfig=*
    ModelPackageConfig=* MlflowDetails=* ProgressInfo=* OutputModelPackageArn
ModelArtifacts: S3ModelArtifacts
AlgorithmSpecification: TrainingImage AlgorithmName TrainingInputMode MetricDefinitions=*
    EnableSageMakerMetricsTimeSeries ContainerEntrypoint=* ContainerArguments=*
    TrainingImageConfig=*
Channel: ChannelName DataSource=DataSource ContentType CompressionType RecordWrapperType InputMode
    ShuffleConfig=*
DataSource: S3DataSource=S3DataSource FileSystemDataSource=* DatasetSource=*
S3DataSource: S3DataType S3Uri S3DataDistributionType AttributeNames=* InstanceGroupNames=*
    ModelAccessConfig=* HubAccessConfig=*
OutputDataConfig: KmsKeyId S3OutputPath CompressionType
ResourceConfig: InstanceType InstanceCount VolumeSizeInGB VolumeKmsKeyId KeepAlivePeriodInSeconds
    InstanceGroups=* TrainingPlanArn InstancePlacementConfig=* InstancePreferences=*
    SelectedInstanceType SelectedInstanceCount
StoppingCondition: MaxRuntimeInSeconds MaxWaitTimeInSeconds MaxPendingTimeInSeconds
MetricData: MetricName Value Timestamp
CheckpointConfig: S3Uri LocalPath
DescribeTransformJobResponse: TransformJobName TransformJobArn TransformJobStatus FailureReason
    ModelName MaxConcurrentTransforms ModelClientConfig=* MaxPayloadInMB BatchStrategy
    Environment=* TransformInput=TransformInput TransformOutput=TransformOutput DataCaptureConfig=*
    TransformResources=TransformResources CreationTime TransformStartTime TransformEndTime
    LabelingJobArn AutoMLJobArn DataProcessing=* ExperimentConfig=*
TransformInput: DataSource=TransformDataSource ContentType CompressionType SplitType
TransformDataSource: S3DataSource=TransformS3DataSource
TransformS3DataSource: S3DataType S3Uri
TransformOutput: S3OutputPath Accept AssembleWith KmsKeyId
TransformResources: InstanceType InstanceCount VolumeKmsKeyId TransformAmiVersion
DescribeModelOutput: ModelName PrimaryContainer=ContainerDefinition
    Containers=ContainerDefinition[] InferenceExecutionConfig=* ExecutionRoleArn VpcConfig=*
    CreationTime ModelArn EnableNetworkIsolation DeploymentRecommendation=*
ContainerDefinition: ContainerHostname Image ImageConfig=* Mode ModelDataUrl ModelDataSource=*
    AdditionalModelDataSources=* Environment=* ModelPackageName InferenceSpecificationName
    MultiModelConfig=* ContainerMetricsConfig=*
DescribeModelPackageOutput: ModelPackageName ModelPackageGroupName ModelPackageVersion
    ModelPackageRegistrationType ModelPackageArn ModelPackageDescription CreationTime
    InferenceSpecification=InferenceSpecification SourceAlgorithmSpecification=*
    ValidationSpecification=* ModelPackageStatus ModelPackageStatusDetails=* CertifyForMarketplace
    ModelApprovalStatus CreatedBy=* MetadataProperties=* ModelMetrics=* LastModifiedTime
    LastModifiedBy=* ApprovalDescription Domain Task SamplePayloadUrl CustomerMetadataProperties=*
    DriftCheckBaselines=* AdditionalInferenceSpecifications=* SkipModelValidation SourceUri
    SecurityConfig=* ModelCard=* ModelLifeCycle=* ManagedStorageType
InferenceSpecification: Containers=ModelPackageContainerDefinition[]
    SupportedTransformInstanceTypes=* SupportedRealtimeInferenceInstanceTypes=*
    SupportedContentTypes=* SupportedResponseMIMETypes=*
ModelPackageContainerDefinition: ContainerHostname Image ImageDigest ModelDataUrl ModelDataSource=*
    ProductId Environment=* ModelInput=* Framework FrameworkVersion NearestModelName
    AdditionalModelDataSources=* AdditionalS3DataSource=* ModelDataETag IsCheckpoint BaseModel=*
DescribeHyperParameterTuningJobResponse: HyperParameterTuningJobName HyperParameterTuningJobArn
    HyperParameterTuningJobConfig=* TrainingJobDefinition=* TrainingJobDefinitions=*
    HyperParameterTuningJobStatus CreationTime HyperParameterTuningEndTime LastModifiedTime
    TrainingJobStatusCounters=TrainingJobStatusCounters
    ObjectiveStatusCounters=ObjectiveStatusCounters
    BestTrainingJob=HyperParameterTrainingJobSummary
    OverallBestTrainingJob=HyperParameterTrainingJobSummary WarmStartConfig=* Autotune=*
    FailureReason TuningJobCompletionDetails=* ConsumedResources=*
TrainingJobStatusCounters: Completed InProgress RetryableError NonRetryableError Stopped
ObjectiveStatusCounters: Succeeded Pending Failed
HyperParameterTrainingJobSummary: TrainingJobDefinitionName TrainingJobName TrainingJobArn
    TuningJobName CreationTime TrainingStartTime TrainingEndTime TrainingJobStatus
    TunedHyperParameters=* FailureReason
    FinalHyperParameterTuningJobObjectiveMetric=FinalHyperParameterTuningJobObjectiveMetric
    ObjectiveStatus
FinalHyperParameterTuningJobObjectiveMetric: Type MetricName Value
ListTrainingJobsForHyperParameterTuningJobResponse:
    TrainingJobSummaries=HyperParameterTrainingJobSummary[] NextToken
"""

SHAPES: dict[str, dict[str, str]] = {
    shape: dict(member.partition("=")[::2] for member in members.split())
    for shape, _, members in (
        line.partition(":") for line in _TABLE.replace("\n    ", " ").strip().splitlines()
    )
}

import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class JobState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    QUEUED: _ClassVar[JobState]
    PENDING: _ClassVar[JobState]
    RUNNING: _ClassVar[JobState]

class KubernetesReason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    AppError: _ClassVar[KubernetesReason]
    Evicted: _ClassVar[KubernetesReason]
    OOM: _ClassVar[KubernetesReason]
    DeadlineExceeded: _ClassVar[KubernetesReason]

class ExecutorStatus(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EXECUTOR_READY: _ClassVar[ExecutorStatus]
    EXECUTOR_SILENT: _ClassVar[ExecutorStatus]
    EXECUTOR_LOST: _ClassVar[ExecutorStatus]
QUEUED: JobState
PENDING: JobState
RUNNING: JobState
AppError: KubernetesReason
Evicted: KubernetesReason
OOM: KubernetesReason
DeadlineExceeded: KubernetesReason
EXECUTOR_READY: ExecutorStatus
EXECUTOR_SILENT: ExecutorStatus
EXECUTOR_LOST: ExecutorStatus

class EventSequence(_message.Message):
    __slots__ = ("queue", "job_set_name", "user_id", "groups", "events", "epoch", "round")
    class Event(_message.Message):
        __slots__ = ("created", "submitJob", "reprioritiseJob", "reprioritiseJobSet", "reprioritisedJob", "cancelJob", "cancelJobSet", "cancelledJob", "jobSucceeded", "jobErrors", "jobRunLeased", "jobRunAssigned", "jobRunRunning", "jobRunSucceeded", "jobRunErrors", "jobDuplicateDetected", "standaloneIngressInfo", "resourceUtilisation", "jobRunPreempted", "partitionMarker", "jobRunPreemptionRequested", "jobRequeued", "jobPreemptionRequested", "jobRunCancelled", "jobValidated", "jobRunTerminatedDebugInfo", "jobRunStopRequested", "tombstonesExpired", "jobReserved", "jobReleased", "jobRunHeldUp", "jobRunProgressed", "jobRunRestartRequested", "jobResized", "queueUpserted", "queueDeleted", "executorRegistered", "executorStatusChanged", "executorDeleted", "executorSettingsUpserted", "executorSettingsDeleted", "schedulerConfigured", "usageSampled", "ratesSpent", "tokenIssued", "tokenRevoked", "nodesChanged", "serviceApplied", "serviceDeleted", "roleReviewed", "deploymentRequested", "deploymentPlanned", "deploymentFinished", "storeCreated", "storeDestroyed", "quotaSet", "spotRateSet")
        CREATED_FIELD_NUMBER: _ClassVar[int]
        SUBMITJOB_FIELD_NUMBER: _ClassVar[int]
        REPRIORITISEJOB_FIELD_NUMBER: _ClassVar[int]
        REPRIORITISEJOBSET_FIELD_NUMBER: _ClassVar[int]
        REPRIORITISEDJOB_FIELD_NUMBER: _ClassVar[int]
        CANCELJOB_FIELD_NUMBER: _ClassVar[int]
        CANCELJOBSET_FIELD_NUMBER: _ClassVar[int]
        CANCELLEDJOB_FIELD_NUMBER: _ClassVar[int]
        JOBSUCCEEDED_FIELD_NUMBER: _ClassVar[int]
        JOBERRORS_FIELD_NUMBER: _ClassVar[int]
        JOBRUNLEASED_FIELD_NUMBER: _ClassVar[int]
        JOBRUNASSIGNED_FIELD_NUMBER: _ClassVar[int]
        JOBRUNRUNNING_FIELD_NUMBER: _ClassVar[int]
        JOBRUNSUCCEEDED_FIELD_NUMBER: _ClassVar[int]
        JOBRUNERRORS_FIELD_NUMBER: _ClassVar[int]
        JOBDUPLICATEDETECTED_FIELD_NUMBER: _ClassVar[int]
        STANDALONEINGRESSINFO_FIELD_NUMBER: _ClassVar[int]
        RESOURCEUTILISATION_FIELD_NUMBER: _ClassVar[int]
        JOBRUNPREEMPTED_FIELD_NUMBER: _ClassVar[int]
        PARTITIONMARKER_FIELD_NUMBER: _ClassVar[int]
        JOBRUNPREEMPTIONREQUESTED_FIELD_NUMBER: _ClassVar[int]
        JOBREQUEUED_FIELD_NUMBER: _ClassVar[int]
        JOBPREEMPTIONREQUESTED_FIELD_NUMBER: _ClassVar[int]
        JOBRUNCANCELLED_FIELD_NUMBER: _ClassVar[int]
        JOBVALIDATED_FIELD_NUMBER: _ClassVar[int]
        JOBRUNTERMINATEDDEBUGINFO_FIELD_NUMBER: _ClassVar[int]
        JOBRUNSTOPREQUESTED_FIELD_NUMBER: _ClassVar[int]
        TOMBSTONESEXPIRED_FIELD_NUMBER: _ClassVar[int]
        JOBRESERVED_FIELD_NUMBER: _ClassVar[int]
        JOBRELEASED_FIELD_NUMBER: _ClassVar[int]
        JOBRUNHELDUP_FIELD_NUMBER: _ClassVar[int]
        JOBRUNPROGRESSED_FIELD_NUMBER: _ClassVar[int]
        JOBRUNRESTARTREQUESTED_FIELD_NUMBER: _ClassVar[int]
        JOBRESIZED_FIELD_NUMBER: _ClassVar[int]
        QUEUEUPSERTED_FIELD_NUMBER: _ClassVar[int]
        QUEUEDELETED_FIELD_NUMBER: _ClassVar[int]
        EXECUTORREGISTERED_FIELD_NUMBER: _ClassVar[int]
        EXECUTORSTATUSCHANGED_FIELD_NUMBER: _ClassVar[int]
        EXECUTORDELETED_FIELD_NUMBER: _ClassVar[int]
        EXECUTORSETTINGSUPSERTED_FIELD_NUMBER: _ClassVar[int]
        EXECUTORSETTINGSDELETED_FIELD_NUMBER: _ClassVar[int]
        SCHEDULERCONFIGURED_FIELD_NUMBER: _ClassVar[int]
        USAGESAMPLED_FIELD_NUMBER: _ClassVar[int]
        RATESSPENT_FIELD_NUMBER: _ClassVar[int]
        TOKENISSUED_FIELD_NUMBER: _ClassVar[int]
        TOKENREVOKED_FIELD_NUMBER: _ClassVar[int]
        NODESCHANGED_FIELD_NUMBER: _ClassVar[int]
        SERVICEAPPLIED_FIELD_NUMBER: _ClassVar[int]
        SERVICEDELETED_FIELD_NUMBER: _ClassVar[int]
        ROLEREVIEWED_FIELD_NUMBER: _ClassVar[int]
        DEPLOYMENTREQUESTED_FIELD_NUMBER: _ClassVar[int]
        DEPLOYMENTPLANNED_FIELD_NUMBER: _ClassVar[int]
        DEPLOYMENTFINISHED_FIELD_NUMBER: _ClassVar[int]
        STORECREATED_FIELD_NUMBER: _ClassVar[int]
        STOREDESTROYED_FIELD_NUMBER: _ClassVar[int]
        QUOTASET_FIELD_NUMBER: _ClassVar[int]
        SPOTRATESET_FIELD_NUMBER: _ClassVar[int]
        created: _timestamp_pb2.Timestamp
        submitJob: SubmitJob
        reprioritiseJob: ReprioritiseJob
        reprioritiseJobSet: ReprioritiseJobSet
        reprioritisedJob: ReprioritisedJob
        cancelJob: CancelJob
        cancelJobSet: CancelJobSet
        cancelledJob: CancelledJob
        jobSucceeded: JobSucceeded
        jobErrors: JobErrors
        jobRunLeased: JobRunLeased
        jobRunAssigned: JobRunAssigned
        jobRunRunning: JobRunRunning
        jobRunSucceeded: JobRunSucceeded
        jobRunErrors: JobRunErrors
        jobDuplicateDetected: JobDuplicateDetected
        standaloneIngressInfo: StandaloneIngressInfo
        resourceUtilisation: ResourceUtilisation
        jobRunPreempted: JobRunPreempted
        partitionMarker: PartitionMarker
        jobRunPreemptionRequested: JobRunPreemptionRequested
        jobRequeued: JobRequeued
        jobPreemptionRequested: JobPreemptionRequested
        jobRunCancelled: JobRunCancelled
        jobValidated: JobValidated
        jobRunTerminatedDebugInfo: JobRunTerminatedDebugInfo
        jobRunStopRequested: JobRunStopRequested
        tombstonesExpired: TombstonesExpired
        jobReserved: JobReserved
        jobReleased: JobReleased
        jobRunHeldUp: JobRunHeldUp
        jobRunProgressed: JobRunProgressed
        jobRunRestartRequested: JobRunRestartRequested
        jobResized: JobResized
        queueUpserted: QueueUpserted
        queueDeleted: QueueDeleted
        executorRegistered: ExecutorRegistered
        executorStatusChanged: ExecutorStatusChanged
        executorDeleted: ExecutorDeleted
        executorSettingsUpserted: ExecutorSettingsUpserted
        executorSettingsDeleted: ExecutorSettingsDeleted
        schedulerConfigured: SchedulerConfigured
        usageSampled: UsageSampled
        ratesSpent: RatesSpent
        tokenIssued: TokenIssued
        tokenRevoked: TokenRevoked
        nodesChanged: NodesChanged
        serviceApplied: ServiceApplied
        serviceDeleted: ServiceDeleted
        roleReviewed: RoleReviewed
        deploymentRequested: DeploymentRequested
        deploymentPlanned: DeploymentPlanned
        deploymentFinished: DeploymentFinished
        storeCreated: StoreCreated
        storeDestroyed: StoreDestroyed
        quotaSet: QuotaSet
        spotRateSet: SpotRateSet
        def __init__(self, created: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., submitJob: _Optional[_Union[SubmitJob, _Mapping]] = ..., reprioritiseJob: _Optional[_Union[ReprioritiseJob, _Mapping]] = ..., reprioritiseJobSet: _Optional[_Union[ReprioritiseJobSet, _Mapping]] = ..., reprioritisedJob: _Optional[_Union[ReprioritisedJob, _Mapping]] = ..., cancelJob: _Optional[_Union[CancelJob, _Mapping]] = ..., cancelJobSet: _Optional[_Union[CancelJobSet, _Mapping]] = ..., cancelledJob: _Optional[_Union[CancelledJob, _Mapping]] = ..., jobSucceeded: _Optional[_Union[JobSucceeded, _Mapping]] = ..., jobErrors: _Optional[_Union[JobErrors, _Mapping]] = ..., jobRunLeased: _Optional[_Union[JobRunLeased, _Mapping]] = ..., jobRunAssigned: _Optional[_Union[JobRunAssigned, _Mapping]] = ..., jobRunRunning: _Optional[_Union[JobRunRunning, _Mapping]] = ..., jobRunSucceeded: _Optional[_Union[JobRunSucceeded, _Mapping]] = ..., jobRunErrors: _Optional[_Union[JobRunErrors, _Mapping]] = ..., jobDuplicateDetected: _Optional[_Union[JobDuplicateDetected, _Mapping]] = ..., standaloneIngressInfo: _Optional[_Union[StandaloneIngressInfo, _Mapping]] = ..., resourceUtilisation: _Optional[_Union[ResourceUtilisation, _Mapping]] = ..., jobRunPreempted: _Optional[_Union[JobRunPreempted, _Mapping]] = ..., partitionMarker: _Optional[_Union[PartitionMarker, _Mapping]] = ..., jobRunPreemptionRequested: _Optional[_Union[JobRunPreemptionRequested, _Mapping]] = ..., jobRequeued: _Optional[_Union[JobRequeued, _Mapping]] = ..., jobPreemptionRequested: _Optional[_Union[JobPreemptionRequested, _Mapping]] = ..., jobRunCancelled: _Optional[_Union[JobRunCancelled, _Mapping]] = ..., jobValidated: _Optional[_Union[JobValidated, _Mapping]] = ..., jobRunTerminatedDebugInfo: _Optional[_Union[JobRunTerminatedDebugInfo, _Mapping]] = ..., jobRunStopRequested: _Optional[_Union[JobRunStopRequested, _Mapping]] = ..., tombstonesExpired: _Optional[_Union[TombstonesExpired, _Mapping]] = ..., jobReserved: _Optional[_Union[JobReserved, _Mapping]] = ..., jobReleased: _Optional[_Union[JobReleased, _Mapping]] = ..., jobRunHeldUp: _Optional[_Union[JobRunHeldUp, _Mapping]] = ..., jobRunProgressed: _Optional[_Union[JobRunProgressed, _Mapping]] = ..., jobRunRestartRequested: _Optional[_Union[JobRunRestartRequested, _Mapping]] = ..., jobResized: _Optional[_Union[JobResized, _Mapping]] = ..., queueUpserted: _Optional[_Union[QueueUpserted, _Mapping]] = ..., queueDeleted: _Optional[_Union[QueueDeleted, _Mapping]] = ..., executorRegistered: _Optional[_Union[ExecutorRegistered, _Mapping]] = ..., executorStatusChanged: _Optional[_Union[ExecutorStatusChanged, _Mapping]] = ..., executorDeleted: _Optional[_Union[ExecutorDeleted, _Mapping]] = ..., executorSettingsUpserted: _Optional[_Union[ExecutorSettingsUpserted, _Mapping]] = ..., executorSettingsDeleted: _Optional[_Union[ExecutorSettingsDeleted, _Mapping]] = ..., schedulerConfigured: _Optional[_Union[SchedulerConfigured, _Mapping]] = ..., usageSampled: _Optional[_Union[UsageSampled, _Mapping]] = ..., ratesSpent: _Optional[_Union[RatesSpent, _Mapping]] = ..., tokenIssued: _Optional[_Union[TokenIssued, _Mapping]] = ..., tokenRevoked: _Optional[_Union[TokenRevoked, _Mapping]] = ..., nodesChanged: _Optional[_Union[NodesChanged, _Mapping]] = ..., serviceApplied: _Optional[_Union[ServiceApplied, _Mapping]] = ..., serviceDeleted: _Optional[_Union[ServiceDeleted, _Mapping]] = ..., roleReviewed: _Optional[_Union[RoleReviewed, _Mapping]] = ..., deploymentRequested: _Optional[_Union[DeploymentRequested, _Mapping]] = ..., deploymentPlanned: _Optional[_Union[DeploymentPlanned, _Mapping]] = ..., deploymentFinished: _Optional[_Union[DeploymentFinished, _Mapping]] = ..., storeCreated: _Optional[_Union[StoreCreated, _Mapping]] = ..., storeDestroyed: _Optional[_Union[StoreDestroyed, _Mapping]] = ..., quotaSet: _Optional[_Union[QuotaSet, _Mapping]] = ..., spotRateSet: _Optional[_Union[SpotRateSet, _Mapping]] = ...) -> None: ...
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    JOB_SET_NAME_FIELD_NUMBER: _ClassVar[int]
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    queue: str
    job_set_name: str
    user_id: str
    groups: _containers.RepeatedScalarFieldContainer[str]
    events: _containers.RepeatedCompositeFieldContainer[EventSequence.Event]
    epoch: Epoch
    round: Round
    def __init__(self, queue: _Optional[str] = ..., job_set_name: _Optional[str] = ..., user_id: _Optional[str] = ..., groups: _Optional[_Iterable[str]] = ..., events: _Optional[_Iterable[_Union[EventSequence.Event, _Mapping]]] = ..., epoch: _Optional[_Union[Epoch, _Mapping]] = ..., round: _Optional[_Union[Round, _Mapping]] = ...) -> None: ...

class SubmitJob(_message.Message):
    __slots__ = ("job_uuid", "deduplication_id", "priority", "objectMeta", "mainObject", "objects", "lifetime", "atMostOnce", "preemptible", "concurrencySafe", "scheduler", "isDuplicate", "job_id", "external_job_uri", "options", "array_index")
    JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    DEDUPLICATION_ID_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    OBJECTMETA_FIELD_NUMBER: _ClassVar[int]
    MAINOBJECT_FIELD_NUMBER: _ClassVar[int]
    OBJECTS_FIELD_NUMBER: _ClassVar[int]
    LIFETIME_FIELD_NUMBER: _ClassVar[int]
    ATMOSTONCE_FIELD_NUMBER: _ClassVar[int]
    PREEMPTIBLE_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCYSAFE_FIELD_NUMBER: _ClassVar[int]
    SCHEDULER_FIELD_NUMBER: _ClassVar[int]
    ISDUPLICATE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    EXTERNAL_JOB_URI_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    ARRAY_INDEX_FIELD_NUMBER: _ClassVar[int]
    job_uuid: Uuid
    deduplication_id: str
    priority: int
    objectMeta: ObjectMeta
    mainObject: KubernetesMainObject
    objects: _containers.RepeatedCompositeFieldContainer[KubernetesObject]
    lifetime: int
    atMostOnce: bool
    preemptible: bool
    concurrencySafe: bool
    scheduler: str
    isDuplicate: bool
    job_id: str
    external_job_uri: str
    options: JobOptions
    array_index: int
    def __init__(self, job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., deduplication_id: _Optional[str] = ..., priority: _Optional[int] = ..., objectMeta: _Optional[_Union[ObjectMeta, _Mapping]] = ..., mainObject: _Optional[_Union[KubernetesMainObject, _Mapping]] = ..., objects: _Optional[_Iterable[_Union[KubernetesObject, _Mapping]]] = ..., lifetime: _Optional[int] = ..., atMostOnce: _Optional[bool] = ..., preemptible: _Optional[bool] = ..., concurrencySafe: _Optional[bool] = ..., scheduler: _Optional[str] = ..., isDuplicate: _Optional[bool] = ..., job_id: _Optional[str] = ..., external_job_uri: _Optional[str] = ..., options: _Optional[_Union[JobOptions, _Mapping]] = ..., array_index: _Optional[int] = ...) -> None: ...

class ReprioritiseJob(_message.Message):
    __slots__ = ("job_uuid", "priority", "job_id")
    JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    job_uuid: Uuid
    priority: int
    job_id: str
    def __init__(self, job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., priority: _Optional[int] = ..., job_id: _Optional[str] = ...) -> None: ...

class ReprioritiseJobSet(_message.Message):
    __slots__ = ("priority",)
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    priority: int
    def __init__(self, priority: _Optional[int] = ...) -> None: ...

class ReprioritisedJob(_message.Message):
    __slots__ = ("job_uuid", "priority", "job_id", "requestor")
    JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    REQUESTOR_FIELD_NUMBER: _ClassVar[int]
    job_uuid: Uuid
    priority: int
    job_id: str
    requestor: str
    def __init__(self, job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., priority: _Optional[int] = ..., job_id: _Optional[str] = ..., requestor: _Optional[str] = ...) -> None: ...

class CancelJob(_message.Message):
    __slots__ = ("job_uuid", "reason", "job_id", "hurry")
    JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    HURRY_FIELD_NUMBER: _ClassVar[int]
    job_uuid: Uuid
    reason: str
    job_id: str
    hurry: bool
    def __init__(self, job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., reason: _Optional[str] = ..., job_id: _Optional[str] = ..., hurry: _Optional[bool] = ...) -> None: ...

class CancelJobSet(_message.Message):
    __slots__ = ("states", "reason", "hurry")
    STATES_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    HURRY_FIELD_NUMBER: _ClassVar[int]
    states: _containers.RepeatedScalarFieldContainer[JobState]
    reason: str
    hurry: bool
    def __init__(self, states: _Optional[_Iterable[_Union[JobState, str]]] = ..., reason: _Optional[str] = ..., hurry: _Optional[bool] = ...) -> None: ...

class CancelledJob(_message.Message):
    __slots__ = ("job_uuid", "reason", "job_id", "requestor", "unmet_dependency")
    JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    REQUESTOR_FIELD_NUMBER: _ClassVar[int]
    UNMET_DEPENDENCY_FIELD_NUMBER: _ClassVar[int]
    job_uuid: Uuid
    reason: str
    job_id: str
    requestor: str
    unmet_dependency: bool
    def __init__(self, job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., reason: _Optional[str] = ..., job_id: _Optional[str] = ..., requestor: _Optional[str] = ..., unmet_dependency: _Optional[bool] = ...) -> None: ...

class JobSucceeded(_message.Message):
    __slots__ = ("job_uuid", "resourceInfos", "job_id")
    JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    RESOURCEINFOS_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    job_uuid: Uuid
    resourceInfos: _containers.RepeatedCompositeFieldContainer[KubernetesResourceInfo]
    job_id: str
    def __init__(self, job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., resourceInfos: _Optional[_Iterable[_Union[KubernetesResourceInfo, _Mapping]]] = ..., job_id: _Optional[str] = ...) -> None: ...

class JobErrors(_message.Message):
    __slots__ = ("job_uuid", "errors", "job_id")
    JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    job_uuid: Uuid
    errors: _containers.RepeatedCompositeFieldContainer[Error]
    job_id: str
    def __init__(self, job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., errors: _Optional[_Iterable[_Union[Error, _Mapping]]] = ..., job_id: _Optional[str] = ...) -> None: ...

class JobRunLeased(_message.Message):
    __slots__ = ("run_uuid", "job_uuid", "executor_id", "node_id", "update_sequence_number", "has_scheduled_at_priority", "scheduled_at_priority", "pod_requirements_overlay", "job_id", "run_id", "pool", "borrowed", "rendezvous", "follows", "price")
    RUN_UUID_FIELD_NUMBER: _ClassVar[int]
    JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    EXECUTOR_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_ID_FIELD_NUMBER: _ClassVar[int]
    UPDATE_SEQUENCE_NUMBER_FIELD_NUMBER: _ClassVar[int]
    HAS_SCHEDULED_AT_PRIORITY_FIELD_NUMBER: _ClassVar[int]
    SCHEDULED_AT_PRIORITY_FIELD_NUMBER: _ClassVar[int]
    POD_REQUIREMENTS_OVERLAY_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    BORROWED_FIELD_NUMBER: _ClassVar[int]
    RENDEZVOUS_FIELD_NUMBER: _ClassVar[int]
    FOLLOWS_FIELD_NUMBER: _ClassVar[int]
    PRICE_FIELD_NUMBER: _ClassVar[int]
    run_uuid: Uuid
    job_uuid: Uuid
    executor_id: str
    node_id: str
    update_sequence_number: int
    has_scheduled_at_priority: bool
    scheduled_at_priority: int
    pod_requirements_overlay: bytes
    job_id: str
    run_id: str
    pool: str
    borrowed: bool
    rendezvous: Rendezvous
    follows: str
    price: float
    def __init__(self, run_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., executor_id: _Optional[str] = ..., node_id: _Optional[str] = ..., update_sequence_number: _Optional[int] = ..., has_scheduled_at_priority: _Optional[bool] = ..., scheduled_at_priority: _Optional[int] = ..., pod_requirements_overlay: _Optional[bytes] = ..., job_id: _Optional[str] = ..., run_id: _Optional[str] = ..., pool: _Optional[str] = ..., borrowed: _Optional[bool] = ..., rendezvous: _Optional[_Union[Rendezvous, _Mapping]] = ..., follows: _Optional[str] = ..., price: _Optional[float] = ...) -> None: ...

class JobRunAssigned(_message.Message):
    __slots__ = ("run_uuid", "job_uuid", "resourceInfos", "job_id", "run_id", "pool")
    RUN_UUID_FIELD_NUMBER: _ClassVar[int]
    JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    RESOURCEINFOS_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    run_uuid: Uuid
    job_uuid: Uuid
    resourceInfos: _containers.RepeatedCompositeFieldContainer[KubernetesResourceInfo]
    job_id: str
    run_id: str
    pool: str
    def __init__(self, run_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., resourceInfos: _Optional[_Iterable[_Union[KubernetesResourceInfo, _Mapping]]] = ..., job_id: _Optional[str] = ..., run_id: _Optional[str] = ..., pool: _Optional[str] = ...) -> None: ...

class JobRunRunning(_message.Message):
    __slots__ = ("run_uuid", "job_uuid", "resourceInfos", "job_id", "run_id", "pool")
    RUN_UUID_FIELD_NUMBER: _ClassVar[int]
    JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    RESOURCEINFOS_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    run_uuid: Uuid
    job_uuid: Uuid
    resourceInfos: _containers.RepeatedCompositeFieldContainer[KubernetesResourceInfo]
    job_id: str
    run_id: str
    pool: str
    def __init__(self, run_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., resourceInfos: _Optional[_Iterable[_Union[KubernetesResourceInfo, _Mapping]]] = ..., job_id: _Optional[str] = ..., run_id: _Optional[str] = ..., pool: _Optional[str] = ...) -> None: ...

class JobRunSucceeded(_message.Message):
    __slots__ = ("run_uuid", "job_uuid", "resourceInfos", "job_id", "run_id", "result")
    RUN_UUID_FIELD_NUMBER: _ClassVar[int]
    JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    RESOURCEINFOS_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    run_uuid: Uuid
    job_uuid: Uuid
    resourceInfos: _containers.RepeatedCompositeFieldContainer[KubernetesResourceInfo]
    job_id: str
    run_id: str
    result: RunResult
    def __init__(self, run_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., resourceInfos: _Optional[_Iterable[_Union[KubernetesResourceInfo, _Mapping]]] = ..., job_id: _Optional[str] = ..., run_id: _Optional[str] = ..., result: _Optional[_Union[RunResult, _Mapping]] = ...) -> None: ...

class JobRunErrors(_message.Message):
    __slots__ = ("run_uuid", "job_uuid", "errors", "job_id", "run_id", "result")
    RUN_UUID_FIELD_NUMBER: _ClassVar[int]
    JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    run_uuid: Uuid
    job_uuid: Uuid
    errors: _containers.RepeatedCompositeFieldContainer[Error]
    job_id: str
    run_id: str
    result: RunResult
    def __init__(self, run_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., errors: _Optional[_Iterable[_Union[Error, _Mapping]]] = ..., job_id: _Optional[str] = ..., run_id: _Optional[str] = ..., result: _Optional[_Union[RunResult, _Mapping]] = ...) -> None: ...

class JobDuplicateDetected(_message.Message):
    __slots__ = ("new_job_uuid", "old_job_uuid", "new_job_id", "old_job_id")
    NEW_JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    OLD_JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    NEW_JOB_ID_FIELD_NUMBER: _ClassVar[int]
    OLD_JOB_ID_FIELD_NUMBER: _ClassVar[int]
    new_job_uuid: Uuid
    old_job_uuid: Uuid
    new_job_id: str
    old_job_id: str
    def __init__(self, new_job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., old_job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., new_job_id: _Optional[str] = ..., old_job_id: _Optional[str] = ...) -> None: ...

class StandaloneIngressInfo(_message.Message):
    __slots__ = ("run_uuid", "job_uuid", "objectMeta", "ingress_addresses", "node_name", "pod_number", "pod_name", "pod_namespace", "job_id", "run_id")
    class IngressAddressesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: str
        def __init__(self, key: _Optional[int] = ..., value: _Optional[str] = ...) -> None: ...
    RUN_UUID_FIELD_NUMBER: _ClassVar[int]
    JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    OBJECTMETA_FIELD_NUMBER: _ClassVar[int]
    INGRESS_ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    POD_NUMBER_FIELD_NUMBER: _ClassVar[int]
    POD_NAME_FIELD_NUMBER: _ClassVar[int]
    POD_NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    run_uuid: Uuid
    job_uuid: Uuid
    objectMeta: ObjectMeta
    ingress_addresses: _containers.ScalarMap[int, str]
    node_name: str
    pod_number: int
    pod_name: str
    pod_namespace: str
    job_id: str
    run_id: str
    def __init__(self, run_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., objectMeta: _Optional[_Union[ObjectMeta, _Mapping]] = ..., ingress_addresses: _Optional[_Mapping[int, str]] = ..., node_name: _Optional[str] = ..., pod_number: _Optional[int] = ..., pod_name: _Optional[str] = ..., pod_namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., run_id: _Optional[str] = ...) -> None: ...

class ResourceUtilisation(_message.Message):
    __slots__ = ("run_uuid", "job_uuid", "resource_info", "max_resources_for_period", "total_cumulative_usage", "job_id", "run_id", "avg_resources_for_period")
    class MaxResourcesForPeriodEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Quantity
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Quantity, _Mapping]] = ...) -> None: ...
    class TotalCumulativeUsageEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Quantity
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Quantity, _Mapping]] = ...) -> None: ...
    class AvgResourcesForPeriodEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Quantity
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Quantity, _Mapping]] = ...) -> None: ...
    RUN_UUID_FIELD_NUMBER: _ClassVar[int]
    JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_INFO_FIELD_NUMBER: _ClassVar[int]
    MAX_RESOURCES_FOR_PERIOD_FIELD_NUMBER: _ClassVar[int]
    TOTAL_CUMULATIVE_USAGE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    AVG_RESOURCES_FOR_PERIOD_FIELD_NUMBER: _ClassVar[int]
    run_uuid: Uuid
    job_uuid: Uuid
    resource_info: KubernetesResourceInfo
    max_resources_for_period: _containers.MessageMap[str, Quantity]
    total_cumulative_usage: _containers.MessageMap[str, Quantity]
    job_id: str
    run_id: str
    avg_resources_for_period: _containers.MessageMap[str, Quantity]
    def __init__(self, run_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., resource_info: _Optional[_Union[KubernetesResourceInfo, _Mapping]] = ..., max_resources_for_period: _Optional[_Mapping[str, Quantity]] = ..., total_cumulative_usage: _Optional[_Mapping[str, Quantity]] = ..., job_id: _Optional[str] = ..., run_id: _Optional[str] = ..., avg_resources_for_period: _Optional[_Mapping[str, Quantity]] = ...) -> None: ...

class JobRunPreempted(_message.Message):
    __slots__ = ("preempted_job_uuid", "preempted_run_uuid", "preemptive_job_uuid", "preemptive_run_uuid", "preempted_job_id", "preempted_run_id", "reason", "preempting_job_id", "requestor", "result")
    PREEMPTED_JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    PREEMPTED_RUN_UUID_FIELD_NUMBER: _ClassVar[int]
    PREEMPTIVE_JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    PREEMPTIVE_RUN_UUID_FIELD_NUMBER: _ClassVar[int]
    PREEMPTED_JOB_ID_FIELD_NUMBER: _ClassVar[int]
    PREEMPTED_RUN_ID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    PREEMPTING_JOB_ID_FIELD_NUMBER: _ClassVar[int]
    REQUESTOR_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    preempted_job_uuid: Uuid
    preempted_run_uuid: Uuid
    preemptive_job_uuid: Uuid
    preemptive_run_uuid: Uuid
    preempted_job_id: str
    preempted_run_id: str
    reason: str
    preempting_job_id: str
    requestor: str
    result: RunResult
    def __init__(self, preempted_job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., preempted_run_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., preemptive_job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., preemptive_run_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., preempted_job_id: _Optional[str] = ..., preempted_run_id: _Optional[str] = ..., reason: _Optional[str] = ..., preempting_job_id: _Optional[str] = ..., requestor: _Optional[str] = ..., result: _Optional[_Union[RunResult, _Mapping]] = ...) -> None: ...

class PartitionMarker(_message.Message):
    __slots__ = ("group_uuid", "partition", "group_id")
    GROUP_UUID_FIELD_NUMBER: _ClassVar[int]
    PARTITION_FIELD_NUMBER: _ClassVar[int]
    GROUP_ID_FIELD_NUMBER: _ClassVar[int]
    group_uuid: Uuid
    partition: int
    group_id: str
    def __init__(self, group_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., partition: _Optional[int] = ..., group_id: _Optional[str] = ...) -> None: ...

class JobRunPreemptionRequested(_message.Message):
    __slots__ = ("run_uuid", "job_uuid", "job_id", "run_id")
    RUN_UUID_FIELD_NUMBER: _ClassVar[int]
    JOB_UUID_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    run_uuid: Uuid
    job_uuid: Uuid
    job_id: str
    run_id: str
    def __init__(self, run_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., job_uuid: _Optional[_Union[Uuid, _Mapping]] = ..., job_id: _Optional[str] = ..., run_id: _Optional[str] = ...) -> None: ...

class Uuid(_message.Message):
    __slots__ = ("high64", "low64")
    HIGH64_FIELD_NUMBER: _ClassVar[int]
    LOW64_FIELD_NUMBER: _ClassVar[int]
    high64: int
    low64: int
    def __init__(self, high64: _Optional[int] = ..., low64: _Optional[int] = ...) -> None: ...

class ObjectMeta(_message.Message):
    __slots__ = ("executor_id", "namespace", "name", "kubernetes_id", "annotations", "labels")
    class AnnotationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    EXECUTOR_ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    KUBERNETES_ID_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    executor_id: str
    namespace: str
    name: str
    kubernetes_id: str
    annotations: _containers.ScalarMap[str, str]
    labels: _containers.ScalarMap[str, str]
    def __init__(self, executor_id: _Optional[str] = ..., namespace: _Optional[str] = ..., name: _Optional[str] = ..., kubernetes_id: _Optional[str] = ..., annotations: _Optional[_Mapping[str, str]] = ..., labels: _Optional[_Mapping[str, str]] = ...) -> None: ...

class KubernetesMainObject(_message.Message):
    __slots__ = ("objectMeta", "pod_spec")
    OBJECTMETA_FIELD_NUMBER: _ClassVar[int]
    POD_SPEC_FIELD_NUMBER: _ClassVar[int]
    objectMeta: ObjectMeta
    pod_spec: PodSpecWithAvoidList
    def __init__(self, objectMeta: _Optional[_Union[ObjectMeta, _Mapping]] = ..., pod_spec: _Optional[_Union[PodSpecWithAvoidList, _Mapping]] = ...) -> None: ...

class KubernetesObject(_message.Message):
    __slots__ = ("objectMeta", "pod_spec", "ingress", "service", "configMap")
    OBJECTMETA_FIELD_NUMBER: _ClassVar[int]
    POD_SPEC_FIELD_NUMBER: _ClassVar[int]
    INGRESS_FIELD_NUMBER: _ClassVar[int]
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    CONFIGMAP_FIELD_NUMBER: _ClassVar[int]
    objectMeta: ObjectMeta
    pod_spec: PodSpecWithAvoidList
    ingress: bytes
    service: bytes
    configMap: bytes
    def __init__(self, objectMeta: _Optional[_Union[ObjectMeta, _Mapping]] = ..., pod_spec: _Optional[_Union[PodSpecWithAvoidList, _Mapping]] = ..., ingress: _Optional[bytes] = ..., service: _Optional[bytes] = ..., configMap: _Optional[bytes] = ...) -> None: ...

class KubernetesResourceInfo(_message.Message):
    __slots__ = ("objectMeta", "podInfo", "ingressInfo")
    OBJECTMETA_FIELD_NUMBER: _ClassVar[int]
    PODINFO_FIELD_NUMBER: _ClassVar[int]
    INGRESSINFO_FIELD_NUMBER: _ClassVar[int]
    objectMeta: ObjectMeta
    podInfo: PodInfo
    ingressInfo: IngressInfo
    def __init__(self, objectMeta: _Optional[_Union[ObjectMeta, _Mapping]] = ..., podInfo: _Optional[_Union[PodInfo, _Mapping]] = ..., ingressInfo: _Optional[_Union[IngressInfo, _Mapping]] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("terminal", "failure_category", "failure_subcategory", "retry_policy_name", "kubernetesError", "containerError", "executorError", "podUnschedulable", "leaseExpired", "maxRunsExceeded", "podError", "podLeaseReturned", "podTerminated", "jobRunPreemptedError", "gangJobUnschedulable", "jobRejected", "reconciliationError")
    TERMINAL_FIELD_NUMBER: _ClassVar[int]
    FAILURE_CATEGORY_FIELD_NUMBER: _ClassVar[int]
    FAILURE_SUBCATEGORY_FIELD_NUMBER: _ClassVar[int]
    RETRY_POLICY_NAME_FIELD_NUMBER: _ClassVar[int]
    KUBERNETESERROR_FIELD_NUMBER: _ClassVar[int]
    CONTAINERERROR_FIELD_NUMBER: _ClassVar[int]
    EXECUTORERROR_FIELD_NUMBER: _ClassVar[int]
    PODUNSCHEDULABLE_FIELD_NUMBER: _ClassVar[int]
    LEASEEXPIRED_FIELD_NUMBER: _ClassVar[int]
    MAXRUNSEXCEEDED_FIELD_NUMBER: _ClassVar[int]
    PODERROR_FIELD_NUMBER: _ClassVar[int]
    PODLEASERETURNED_FIELD_NUMBER: _ClassVar[int]
    PODTERMINATED_FIELD_NUMBER: _ClassVar[int]
    JOBRUNPREEMPTEDERROR_FIELD_NUMBER: _ClassVar[int]
    GANGJOBUNSCHEDULABLE_FIELD_NUMBER: _ClassVar[int]
    JOBREJECTED_FIELD_NUMBER: _ClassVar[int]
    RECONCILIATIONERROR_FIELD_NUMBER: _ClassVar[int]
    terminal: bool
    failure_category: str
    failure_subcategory: str
    retry_policy_name: str
    kubernetesError: KubernetesError
    containerError: ContainerError
    executorError: ExecutorError
    podUnschedulable: PodUnschedulable
    leaseExpired: LeaseExpired
    maxRunsExceeded: MaxRunsExceeded
    podError: PodError
    podLeaseReturned: PodLeaseReturned
    podTerminated: PodTerminated
    jobRunPreemptedError: JobRunPreemptedError
    gangJobUnschedulable: GangJobUnschedulable
    jobRejected: JobRejected
    reconciliationError: ReconciliationError
    def __init__(self, terminal: _Optional[bool] = ..., failure_category: _Optional[str] = ..., failure_subcategory: _Optional[str] = ..., retry_policy_name: _Optional[str] = ..., kubernetesError: _Optional[_Union[KubernetesError, _Mapping]] = ..., containerError: _Optional[_Union[ContainerError, _Mapping]] = ..., executorError: _Optional[_Union[ExecutorError, _Mapping]] = ..., podUnschedulable: _Optional[_Union[PodUnschedulable, _Mapping]] = ..., leaseExpired: _Optional[_Union[LeaseExpired, _Mapping]] = ..., maxRunsExceeded: _Optional[_Union[MaxRunsExceeded, _Mapping]] = ..., podError: _Optional[_Union[PodError, _Mapping]] = ..., podLeaseReturned: _Optional[_Union[PodLeaseReturned, _Mapping]] = ..., podTerminated: _Optional[_Union[PodTerminated, _Mapping]] = ..., jobRunPreemptedError: _Optional[_Union[JobRunPreemptedError, _Mapping]] = ..., gangJobUnschedulable: _Optional[_Union[GangJobUnschedulable, _Mapping]] = ..., jobRejected: _Optional[_Union[JobRejected, _Mapping]] = ..., reconciliationError: _Optional[_Union[ReconciliationError, _Mapping]] = ...) -> None: ...

class PodSpecWithAvoidList(_message.Message):
    __slots__ = ("pod_spec", "node_avoidlist")
    POD_SPEC_FIELD_NUMBER: _ClassVar[int]
    NODE_AVOIDLIST_FIELD_NUMBER: _ClassVar[int]
    pod_spec: bytes
    node_avoidlist: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, pod_spec: _Optional[bytes] = ..., node_avoidlist: _Optional[_Iterable[str]] = ...) -> None: ...

class PodInfo(_message.Message):
    __slots__ = ("node_name", "pod_number")
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    POD_NUMBER_FIELD_NUMBER: _ClassVar[int]
    node_name: str
    pod_number: int
    def __init__(self, node_name: _Optional[str] = ..., pod_number: _Optional[int] = ...) -> None: ...

class IngressInfo(_message.Message):
    __slots__ = ("node_name", "ingress_addresses")
    class IngressAddressesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: str
        def __init__(self, key: _Optional[int] = ..., value: _Optional[str] = ...) -> None: ...
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    INGRESS_ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    node_name: str
    ingress_addresses: _containers.ScalarMap[int, str]
    def __init__(self, node_name: _Optional[str] = ..., ingress_addresses: _Optional[_Mapping[int, str]] = ...) -> None: ...

class KubernetesError(_message.Message):
    __slots__ = ("resourceType", "resourceId")
    RESOURCETYPE_FIELD_NUMBER: _ClassVar[int]
    RESOURCEID_FIELD_NUMBER: _ClassVar[int]
    resourceType: str
    resourceId: Uuid
    def __init__(self, resourceType: _Optional[str] = ..., resourceId: _Optional[_Union[Uuid, _Mapping]] = ...) -> None: ...

class ContainerError(_message.Message):
    __slots__ = ("objectMeta", "exit_code", "message", "reason", "kubernetes_reason")
    OBJECTMETA_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    KUBERNETES_REASON_FIELD_NUMBER: _ClassVar[int]
    objectMeta: ObjectMeta
    exit_code: int
    message: str
    reason: str
    kubernetes_reason: KubernetesReason
    def __init__(self, objectMeta: _Optional[_Union[ObjectMeta, _Mapping]] = ..., exit_code: _Optional[int] = ..., message: _Optional[str] = ..., reason: _Optional[str] = ..., kubernetes_reason: _Optional[_Union[KubernetesReason, str]] = ...) -> None: ...

class ExecutorError(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class PodUnschedulable(_message.Message):
    __slots__ = ("objectMeta", "message", "node_name", "pod_number")
    OBJECTMETA_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    POD_NUMBER_FIELD_NUMBER: _ClassVar[int]
    objectMeta: ObjectMeta
    message: str
    node_name: str
    pod_number: int
    def __init__(self, objectMeta: _Optional[_Union[ObjectMeta, _Mapping]] = ..., message: _Optional[str] = ..., node_name: _Optional[str] = ..., pod_number: _Optional[int] = ...) -> None: ...

class LeaseExpired(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class MaxRunsExceeded(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: str
    def __init__(self, message: _Optional[str] = ...) -> None: ...

class PodError(_message.Message):
    __slots__ = ("objectMeta", "message", "node_name", "pod_number", "containerErrors", "kubernetes_reason", "debugMessage")
    OBJECTMETA_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    POD_NUMBER_FIELD_NUMBER: _ClassVar[int]
    CONTAINERERRORS_FIELD_NUMBER: _ClassVar[int]
    KUBERNETES_REASON_FIELD_NUMBER: _ClassVar[int]
    DEBUGMESSAGE_FIELD_NUMBER: _ClassVar[int]
    objectMeta: ObjectMeta
    message: str
    node_name: str
    pod_number: int
    containerErrors: _containers.RepeatedCompositeFieldContainer[ContainerError]
    kubernetes_reason: KubernetesReason
    debugMessage: str
    def __init__(self, objectMeta: _Optional[_Union[ObjectMeta, _Mapping]] = ..., message: _Optional[str] = ..., node_name: _Optional[str] = ..., pod_number: _Optional[int] = ..., containerErrors: _Optional[_Iterable[_Union[ContainerError, _Mapping]]] = ..., kubernetes_reason: _Optional[_Union[KubernetesReason, str]] = ..., debugMessage: _Optional[str] = ...) -> None: ...

class PodLeaseReturned(_message.Message):
    __slots__ = ("objectMeta", "message", "pod_number", "run_attempted", "debugMessage")
    OBJECTMETA_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    POD_NUMBER_FIELD_NUMBER: _ClassVar[int]
    RUN_ATTEMPTED_FIELD_NUMBER: _ClassVar[int]
    DEBUGMESSAGE_FIELD_NUMBER: _ClassVar[int]
    objectMeta: ObjectMeta
    message: str
    pod_number: int
    run_attempted: bool
    debugMessage: str
    def __init__(self, objectMeta: _Optional[_Union[ObjectMeta, _Mapping]] = ..., message: _Optional[str] = ..., pod_number: _Optional[int] = ..., run_attempted: _Optional[bool] = ..., debugMessage: _Optional[str] = ...) -> None: ...

class PodTerminated(_message.Message):
    __slots__ = ("objectMeta", "message", "node_name", "pod_number")
    OBJECTMETA_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    POD_NUMBER_FIELD_NUMBER: _ClassVar[int]
    objectMeta: ObjectMeta
    message: str
    node_name: str
    pod_number: int
    def __init__(self, objectMeta: _Optional[_Union[ObjectMeta, _Mapping]] = ..., message: _Optional[str] = ..., node_name: _Optional[str] = ..., pod_number: _Optional[int] = ...) -> None: ...

class JobRunPreemptedError(_message.Message):
    __slots__ = ("reason",)
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: str
    def __init__(self, reason: _Optional[str] = ...) -> None: ...

class JobRequeued(_message.Message):
    __slots__ = ("scheduling_info", "update_sequence_number", "job_id", "not_before_ns", "memory_milli")
    SCHEDULING_INFO_FIELD_NUMBER: _ClassVar[int]
    UPDATE_SEQUENCE_NUMBER_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    NOT_BEFORE_NS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MILLI_FIELD_NUMBER: _ClassVar[int]
    scheduling_info: bytes
    update_sequence_number: int
    job_id: str
    not_before_ns: int
    memory_milli: int
    def __init__(self, scheduling_info: _Optional[bytes] = ..., update_sequence_number: _Optional[int] = ..., job_id: _Optional[str] = ..., not_before_ns: _Optional[int] = ..., memory_milli: _Optional[int] = ...) -> None: ...

class JobPreemptionRequested(_message.Message):
    __slots__ = ("job_id", "reason")
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    reason: str
    def __init__(self, job_id: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class JobRunCancelled(_message.Message):
    __slots__ = ("job_id", "run_id", "reason", "requestor", "result")
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    REQUESTOR_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    run_id: str
    reason: str
    requestor: str
    result: RunResult
    def __init__(self, job_id: _Optional[str] = ..., run_id: _Optional[str] = ..., reason: _Optional[str] = ..., requestor: _Optional[str] = ..., result: _Optional[_Union[RunResult, _Mapping]] = ...) -> None: ...

class JobValidated(_message.Message):
    __slots__ = ("pools", "job_id", "seat", "not_before_ns", "originals")
    class OriginalsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    POOLS_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    SEAT_FIELD_NUMBER: _ClassVar[int]
    NOT_BEFORE_NS_FIELD_NUMBER: _ClassVar[int]
    ORIGINALS_FIELD_NUMBER: _ClassVar[int]
    pools: _containers.RepeatedScalarFieldContainer[str]
    job_id: str
    seat: GangSeat
    not_before_ns: int
    originals: _containers.ScalarMap[str, str]
    def __init__(self, pools: _Optional[_Iterable[str]] = ..., job_id: _Optional[str] = ..., seat: _Optional[_Union[GangSeat, _Mapping]] = ..., not_before_ns: _Optional[int] = ..., originals: _Optional[_Mapping[str, str]] = ...) -> None: ...

class JobRunTerminatedDebugInfo(_message.Message):
    __slots__ = ("job_id", "run_id", "debugMessage")
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    DEBUGMESSAGE_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    run_id: str
    debugMessage: str
    def __init__(self, job_id: _Optional[str] = ..., run_id: _Optional[str] = ..., debugMessage: _Optional[str] = ...) -> None: ...

class GangJobUnschedulable(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: str
    def __init__(self, message: _Optional[str] = ...) -> None: ...

class JobRejected(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: str
    def __init__(self, message: _Optional[str] = ...) -> None: ...

class ReconciliationError(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: str
    def __init__(self, message: _Optional[str] = ...) -> None: ...

class Quantity(_message.Message):
    __slots__ = ("string",)
    STRING_FIELD_NUMBER: _ClassVar[int]
    string: str
    def __init__(self, string: _Optional[str] = ...) -> None: ...

class Epoch(_message.Message):
    __slots__ = ("counter", "leader")
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    LEADER_FIELD_NUMBER: _ClassVar[int]
    counter: int
    leader: str
    def __init__(self, counter: _Optional[int] = ..., leader: _Optional[str] = ...) -> None: ...

class Round(_message.Message):
    __slots__ = ("number", "policy_version", "now_ns", "positions", "settled", "first_run_id", "executors", "part", "parts", "redacted")
    class ExecutorsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: ExecutorStatus
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[ExecutorStatus, str]] = ...) -> None: ...
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    POLICY_VERSION_FIELD_NUMBER: _ClassVar[int]
    NOW_NS_FIELD_NUMBER: _ClassVar[int]
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    SETTLED_FIELD_NUMBER: _ClassVar[int]
    FIRST_RUN_ID_FIELD_NUMBER: _ClassVar[int]
    EXECUTORS_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    REDACTED_FIELD_NUMBER: _ClassVar[int]
    number: int
    policy_version: int
    now_ns: int
    positions: _containers.RepeatedScalarFieldContainer[int]
    settled: _containers.RepeatedScalarFieldContainer[int]
    first_run_id: bytes
    executors: _containers.ScalarMap[str, ExecutorStatus]
    part: int
    parts: int
    redacted: bool
    def __init__(self, number: _Optional[int] = ..., policy_version: _Optional[int] = ..., now_ns: _Optional[int] = ..., positions: _Optional[_Iterable[int]] = ..., settled: _Optional[_Iterable[int]] = ..., first_run_id: _Optional[bytes] = ..., executors: _Optional[_Mapping[str, ExecutorStatus]] = ..., part: _Optional[int] = ..., parts: _Optional[int] = ..., redacted: _Optional[bool] = ...) -> None: ...

class JobOptions(_message.Message):
    __slots__ = ("retries", "ingress", "services", "pool", "after", "not_before_ns", "array_id", "max_parallel", "array_item", "retry_causes", "retry_exit_codes", "retry_delay_s", "retry_memory_factor", "requeue_if_preempted", "short_form_image", "process_workdir", "after_start", "before_stop", "directives", "ports", "spot", "replica", "node")
    RETRIES_FIELD_NUMBER: _ClassVar[int]
    INGRESS_FIELD_NUMBER: _ClassVar[int]
    SERVICES_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    NOT_BEFORE_NS_FIELD_NUMBER: _ClassVar[int]
    ARRAY_ID_FIELD_NUMBER: _ClassVar[int]
    MAX_PARALLEL_FIELD_NUMBER: _ClassVar[int]
    ARRAY_ITEM_FIELD_NUMBER: _ClassVar[int]
    RETRY_CAUSES_FIELD_NUMBER: _ClassVar[int]
    RETRY_EXIT_CODES_FIELD_NUMBER: _ClassVar[int]
    RETRY_DELAY_S_FIELD_NUMBER: _ClassVar[int]
    RETRY_MEMORY_FACTOR_FIELD_NUMBER: _ClassVar[int]
    REQUEUE_IF_PREEMPTED_FIELD_NUMBER: _ClassVar[int]
    SHORT_FORM_IMAGE_FIELD_NUMBER: _ClassVar[int]
    PROCESS_WORKDIR_FIELD_NUMBER: _ClassVar[int]
    AFTER_START_FIELD_NUMBER: _ClassVar[int]
    BEFORE_STOP_FIELD_NUMBER: _ClassVar[int]
    DIRECTIVES_FIELD_NUMBER: _ClassVar[int]
    PORTS_FIELD_NUMBER: _ClassVar[int]
    SPOT_FIELD_NUMBER: _ClassVar[int]
    REPLICA_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    retries: int
    ingress: _containers.RepeatedScalarFieldContainer[bytes]
    services: _containers.RepeatedScalarFieldContainer[bytes]
    pool: str
    after: _containers.RepeatedCompositeFieldContainer[Dependency]
    not_before_ns: int
    array_id: str
    max_parallel: int
    array_item: str
    retry_causes: _containers.RepeatedScalarFieldContainer[str]
    retry_exit_codes: _containers.RepeatedScalarFieldContainer[int]
    retry_delay_s: int
    retry_memory_factor: float
    requeue_if_preempted: bool
    short_form_image: bool
    process_workdir: str
    after_start: _containers.RepeatedScalarFieldContainer[str]
    before_stop: _containers.RepeatedScalarFieldContainer[str]
    directives: _containers.RepeatedScalarFieldContainer[str]
    ports: _containers.RepeatedScalarFieldContainer[str]
    spot: Spot
    replica: Replica
    node: str
    def __init__(self, retries: _Optional[int] = ..., ingress: _Optional[_Iterable[bytes]] = ..., services: _Optional[_Iterable[bytes]] = ..., pool: _Optional[str] = ..., after: _Optional[_Iterable[_Union[Dependency, _Mapping]]] = ..., not_before_ns: _Optional[int] = ..., array_id: _Optional[str] = ..., max_parallel: _Optional[int] = ..., array_item: _Optional[str] = ..., retry_causes: _Optional[_Iterable[str]] = ..., retry_exit_codes: _Optional[_Iterable[int]] = ..., retry_delay_s: _Optional[int] = ..., retry_memory_factor: _Optional[float] = ..., requeue_if_preempted: _Optional[bool] = ..., short_form_image: _Optional[bool] = ..., process_workdir: _Optional[str] = ..., after_start: _Optional[_Iterable[str]] = ..., before_stop: _Optional[_Iterable[str]] = ..., directives: _Optional[_Iterable[str]] = ..., ports: _Optional[_Iterable[str]] = ..., spot: _Optional[_Union[Spot, _Mapping]] = ..., replica: _Optional[_Union[Replica, _Mapping]] = ..., node: _Optional[str] = ...) -> None: ...

class Spot(_message.Message):
    __slots__ = ("price_limit", "protection_s")
    PRICE_LIMIT_FIELD_NUMBER: _ClassVar[int]
    PROTECTION_S_FIELD_NUMBER: _ClassVar[int]
    price_limit: float
    protection_s: int
    def __init__(self, price_limit: _Optional[float] = ..., protection_s: _Optional[int] = ...) -> None: ...

class Replica(_message.Message):
    __slots__ = ("role", "revision", "health")
    ROLE_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    HEALTH_FIELD_NUMBER: _ClassVar[int]
    role: str
    revision: str
    health: HealthCheck
    def __init__(self, role: _Optional[str] = ..., revision: _Optional[str] = ..., health: _Optional[_Union[HealthCheck, _Mapping]] = ...) -> None: ...

class HealthCheck(_message.Message):
    __slots__ = ("command", "http", "port", "interval_ms", "timeout_ms", "threshold", "patience_ms")
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    HTTP_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_MS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    PATIENCE_MS_FIELD_NUMBER: _ClassVar[int]
    command: _containers.RepeatedScalarFieldContainer[str]
    http: str
    port: str
    interval_ms: int
    timeout_ms: int
    threshold: int
    patience_ms: int
    def __init__(self, command: _Optional[_Iterable[str]] = ..., http: _Optional[str] = ..., port: _Optional[str] = ..., interval_ms: _Optional[int] = ..., timeout_ms: _Optional[int] = ..., threshold: _Optional[int] = ..., patience_ms: _Optional[int] = ...) -> None: ...

class Dependency(_message.Message):
    __slots__ = ("job_id", "on", "outcome")
    class On(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        SUCCESS: _ClassVar[Dependency.On]
        FAILURE: _ClassVar[Dependency.On]
        ANY: _ClassVar[Dependency.On]
    SUCCESS: Dependency.On
    FAILURE: Dependency.On
    ANY: Dependency.On
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    ON_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    on: Dependency.On
    outcome: str
    def __init__(self, job_id: _Optional[str] = ..., on: _Optional[_Union[Dependency.On, str]] = ..., outcome: _Optional[str] = ...) -> None: ...

class GangSeat(_message.Message):
    __slots__ = ("gang", "rank", "size")
    GANG_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    gang: str
    rank: int
    size: int
    def __init__(self, gang: _Optional[str] = ..., rank: _Optional[int] = ..., size: _Optional[int] = ...) -> None: ...

class Rendezvous(_message.Message):
    __slots__ = ("host", "port", "hosts", "one_node", "label_value")
    HOST_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    ONE_NODE_FIELD_NUMBER: _ClassVar[int]
    LABEL_VALUE_FIELD_NUMBER: _ClassVar[int]
    host: str
    port: int
    hosts: _containers.RepeatedScalarFieldContainer[str]
    one_node: bool
    label_value: str
    def __init__(self, host: _Optional[str] = ..., port: _Optional[int] = ..., hosts: _Optional[_Iterable[str]] = ..., one_node: _Optional[bool] = ..., label_value: _Optional[str] = ...) -> None: ...

class JobReserved(_message.Message):
    __slots__ = ("job_id", "update_sequence_number", "number", "places", "preempting", "since_ns", "review_ns")
    class Place(_message.Message):
        __slots__ = ("executor_id", "node_id")
        EXECUTOR_ID_FIELD_NUMBER: _ClassVar[int]
        NODE_ID_FIELD_NUMBER: _ClassVar[int]
        executor_id: str
        node_id: str
        def __init__(self, executor_id: _Optional[str] = ..., node_id: _Optional[str] = ...) -> None: ...
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    UPDATE_SEQUENCE_NUMBER_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    PLACES_FIELD_NUMBER: _ClassVar[int]
    PREEMPTING_FIELD_NUMBER: _ClassVar[int]
    SINCE_NS_FIELD_NUMBER: _ClassVar[int]
    REVIEW_NS_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    update_sequence_number: int
    number: int
    places: _containers.RepeatedCompositeFieldContainer[JobReserved.Place]
    preempting: bool
    since_ns: int
    review_ns: int
    def __init__(self, job_id: _Optional[str] = ..., update_sequence_number: _Optional[int] = ..., number: _Optional[int] = ..., places: _Optional[_Iterable[_Union[JobReserved.Place, _Mapping]]] = ..., preempting: _Optional[bool] = ..., since_ns: _Optional[int] = ..., review_ns: _Optional[int] = ...) -> None: ...

class JobReleased(_message.Message):
    __slots__ = ("job_id", "not_before_ns")
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    NOT_BEFORE_NS_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    not_before_ns: int
    def __init__(self, job_id: _Optional[str] = ..., not_before_ns: _Optional[int] = ...) -> None: ...

class JobRunHeldUp(_message.Message):
    __slots__ = ("job_id", "run_id", "by")
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    run_id: str
    by: str
    def __init__(self, job_id: _Optional[str] = ..., run_id: _Optional[str] = ..., by: _Optional[str] = ...) -> None: ...

class RunResult(_message.Message):
    __slots__ = ("exit_code", "signal", "peak_memory_bytes", "cpu_ms", "output_bytes")
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    PEAK_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    CPU_MS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    exit_code: int
    signal: int
    peak_memory_bytes: int
    cpu_ms: int
    output_bytes: int
    def __init__(self, exit_code: _Optional[int] = ..., signal: _Optional[int] = ..., peak_memory_bytes: _Optional[int] = ..., cpu_ms: _Optional[int] = ..., output_bytes: _Optional[int] = ...) -> None: ...

class JobRunStopRequested(_message.Message):
    __slots__ = ("job_id", "run_id", "cause", "reason", "requestor", "for_job_id", "notice_ends_ns")
    class Cause(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CANCELLED: _ClassVar[JobRunStopRequested.Cause]
        PREEMPTED: _ClassVar[JobRunStopRequested.Cause]
        LIFETIME: _ClassVar[JobRunStopRequested.Cause]
        SUPERSEDED: _ClassVar[JobRunStopRequested.Cause]
        DRAINED: _ClassVar[JobRunStopRequested.Cause]
    CANCELLED: JobRunStopRequested.Cause
    PREEMPTED: JobRunStopRequested.Cause
    LIFETIME: JobRunStopRequested.Cause
    SUPERSEDED: JobRunStopRequested.Cause
    DRAINED: JobRunStopRequested.Cause
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    REQUESTOR_FIELD_NUMBER: _ClassVar[int]
    FOR_JOB_ID_FIELD_NUMBER: _ClassVar[int]
    NOTICE_ENDS_NS_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    run_id: str
    cause: JobRunStopRequested.Cause
    reason: str
    requestor: str
    for_job_id: str
    notice_ends_ns: int
    def __init__(self, job_id: _Optional[str] = ..., run_id: _Optional[str] = ..., cause: _Optional[_Union[JobRunStopRequested.Cause, str]] = ..., reason: _Optional[str] = ..., requestor: _Optional[str] = ..., for_job_id: _Optional[str] = ..., notice_ends_ns: _Optional[int] = ...) -> None: ...

class JobRunProgressed(_message.Message):
    __slots__ = ("job_id", "run_id", "stamp", "workflow_state", "ports", "healthy", "message", "restarts")
    class PortsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_STATE_FIELD_NUMBER: _ClassVar[int]
    PORTS_FIELD_NUMBER: _ClassVar[int]
    HEALTHY_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RESTARTS_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    run_id: str
    stamp: int
    workflow_state: str
    ports: _containers.ScalarMap[str, int]
    healthy: bool
    message: str
    restarts: int
    def __init__(self, job_id: _Optional[str] = ..., run_id: _Optional[str] = ..., stamp: _Optional[int] = ..., workflow_state: _Optional[str] = ..., ports: _Optional[_Mapping[str, int]] = ..., healthy: _Optional[bool] = ..., message: _Optional[str] = ..., restarts: _Optional[int] = ...) -> None: ...

class JobRunRestartRequested(_message.Message):
    __slots__ = ("job_id", "run_id", "number")
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    run_id: str
    number: int
    def __init__(self, job_id: _Optional[str] = ..., run_id: _Optional[str] = ..., number: _Optional[int] = ...) -> None: ...

class JobResized(_message.Message):
    __slots__ = ("job_id", "update_sequence_number", "resized")
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    UPDATE_SEQUENCE_NUMBER_FIELD_NUMBER: _ClassVar[int]
    RESIZED_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    update_sequence_number: int
    resized: SubmitJob
    def __init__(self, job_id: _Optional[str] = ..., update_sequence_number: _Optional[int] = ..., resized: _Optional[_Union[SubmitJob, _Mapping]] = ...) -> None: ...

class TombstonesExpired(_message.Message):
    __slots__ = ("horizon_ns",)
    HORIZON_NS_FIELD_NUMBER: _ClassVar[int]
    horizon_ns: int
    def __init__(self, horizon_ns: _Optional[int] = ...) -> None: ...

class QueueUpserted(_message.Message):
    __slots__ = ("name", "priority_factor", "cordoned", "labels", "details", "parent", "pool", "limits")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class LimitsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FACTOR_FIELD_NUMBER: _ClassVar[int]
    CORDONED_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    name: str
    priority_factor: float
    cordoned: bool
    labels: _containers.ScalarMap[str, str]
    details: bytes
    parent: str
    pool: str
    limits: _containers.ScalarMap[str, str]
    def __init__(self, name: _Optional[str] = ..., priority_factor: _Optional[float] = ..., cordoned: _Optional[bool] = ..., labels: _Optional[_Mapping[str, str]] = ..., details: _Optional[bytes] = ..., parent: _Optional[str] = ..., pool: _Optional[str] = ..., limits: _Optional[_Mapping[str, str]] = ...) -> None: ...

class QueueDeleted(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class TokenIssued(_message.Message):
    __slots__ = ("digest", "name", "user", "groups", "permissions", "executor_id", "issued_by", "issued_ns", "expires_ns")
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    PERMISSIONS_FIELD_NUMBER: _ClassVar[int]
    EXECUTOR_ID_FIELD_NUMBER: _ClassVar[int]
    ISSUED_BY_FIELD_NUMBER: _ClassVar[int]
    ISSUED_NS_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_NS_FIELD_NUMBER: _ClassVar[int]
    digest: str
    name: str
    user: str
    groups: _containers.RepeatedScalarFieldContainer[str]
    permissions: _containers.RepeatedScalarFieldContainer[str]
    executor_id: str
    issued_by: str
    issued_ns: int
    expires_ns: int
    def __init__(self, digest: _Optional[str] = ..., name: _Optional[str] = ..., user: _Optional[str] = ..., groups: _Optional[_Iterable[str]] = ..., permissions: _Optional[_Iterable[str]] = ..., executor_id: _Optional[str] = ..., issued_by: _Optional[str] = ..., issued_ns: _Optional[int] = ..., expires_ns: _Optional[int] = ...) -> None: ...

class TokenRevoked(_message.Message):
    __slots__ = ("digest",)
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    digest: str
    def __init__(self, digest: _Optional[str] = ...) -> None: ...

class ExecutorRegistered(_message.Message):
    __slots__ = ("executor_id", "pool", "nodes", "instance", "kubernetes", "takes_leases_ahead")
    class Node(_message.Message):
        __slots__ = ("name", "capacity_milli", "labels", "taints", "address", "cordoned", "not_ready", "others_milli")
        class CapacityMilliEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: int
            def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
        class LabelsEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: str
            def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
        class OthersMilliEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: int
            def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
        NAME_FIELD_NUMBER: _ClassVar[int]
        CAPACITY_MILLI_FIELD_NUMBER: _ClassVar[int]
        LABELS_FIELD_NUMBER: _ClassVar[int]
        TAINTS_FIELD_NUMBER: _ClassVar[int]
        ADDRESS_FIELD_NUMBER: _ClassVar[int]
        CORDONED_FIELD_NUMBER: _ClassVar[int]
        NOT_READY_FIELD_NUMBER: _ClassVar[int]
        OTHERS_MILLI_FIELD_NUMBER: _ClassVar[int]
        name: str
        capacity_milli: _containers.ScalarMap[str, int]
        labels: _containers.ScalarMap[str, str]
        taints: _containers.RepeatedCompositeFieldContainer[ExecutorRegistered.Taint]
        address: str
        cordoned: bool
        not_ready: bool
        others_milli: _containers.ScalarMap[str, int]
        def __init__(self, name: _Optional[str] = ..., capacity_milli: _Optional[_Mapping[str, int]] = ..., labels: _Optional[_Mapping[str, str]] = ..., taints: _Optional[_Iterable[_Union[ExecutorRegistered.Taint, _Mapping]]] = ..., address: _Optional[str] = ..., cordoned: _Optional[bool] = ..., not_ready: _Optional[bool] = ..., others_milli: _Optional[_Mapping[str, int]] = ...) -> None: ...
    class Taint(_message.Message):
        __slots__ = ("key", "value", "effect")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        EFFECT_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        effect: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ..., effect: _Optional[str] = ...) -> None: ...
    EXECUTOR_ID_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    KUBERNETES_FIELD_NUMBER: _ClassVar[int]
    TAKES_LEASES_AHEAD_FIELD_NUMBER: _ClassVar[int]
    executor_id: str
    pool: str
    nodes: _containers.RepeatedCompositeFieldContainer[ExecutorRegistered.Node]
    instance: str
    kubernetes: bool
    takes_leases_ahead: bool
    def __init__(self, executor_id: _Optional[str] = ..., pool: _Optional[str] = ..., nodes: _Optional[_Iterable[_Union[ExecutorRegistered.Node, _Mapping]]] = ..., instance: _Optional[str] = ..., kubernetes: _Optional[bool] = ..., takes_leases_ahead: _Optional[bool] = ...) -> None: ...

class NodesChanged(_message.Message):
    __slots__ = ("executor_id", "instance", "nodes", "gone")
    EXECUTOR_ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    GONE_FIELD_NUMBER: _ClassVar[int]
    executor_id: str
    instance: str
    nodes: _containers.RepeatedCompositeFieldContainer[ExecutorRegistered.Node]
    gone: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, executor_id: _Optional[str] = ..., instance: _Optional[str] = ..., nodes: _Optional[_Iterable[_Union[ExecutorRegistered.Node, _Mapping]]] = ..., gone: _Optional[_Iterable[str]] = ...) -> None: ...

class ExecutorStatusChanged(_message.Message):
    __slots__ = ("executor_id", "status")
    EXECUTOR_ID_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    executor_id: str
    status: ExecutorStatus
    def __init__(self, executor_id: _Optional[str] = ..., status: _Optional[_Union[ExecutorStatus, str]] = ...) -> None: ...

class ExecutorDeleted(_message.Message):
    __slots__ = ("executor_id",)
    EXECUTOR_ID_FIELD_NUMBER: _ClassVar[int]
    executor_id: str
    def __init__(self, executor_id: _Optional[str] = ...) -> None: ...

class ExecutorSettingsUpserted(_message.Message):
    __slots__ = ("executor_id", "cordoned", "reason")
    EXECUTOR_ID_FIELD_NUMBER: _ClassVar[int]
    CORDONED_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    executor_id: str
    cordoned: bool
    reason: str
    def __init__(self, executor_id: _Optional[str] = ..., cordoned: _Optional[bool] = ..., reason: _Optional[str] = ...) -> None: ...

class ExecutorSettingsDeleted(_message.Message):
    __slots__ = ("executor_id",)
    EXECUTOR_ID_FIELD_NUMBER: _ClassVar[int]
    executor_id: str
    def __init__(self, executor_id: _Optional[str] = ...) -> None: ...

class SchedulerConfigured(_message.Message):
    __slots__ = ("config_json",)
    CONFIG_JSON_FIELD_NUMBER: _ClassVar[int]
    config_json: str
    def __init__(self, config_json: _Optional[str] = ...) -> None: ...

class UsageSampled(_message.Message):
    __slots__ = ("at_ns", "usages")
    class Usage(_message.Message):
        __slots__ = ("pool", "queue", "share", "past")
        POOL_FIELD_NUMBER: _ClassVar[int]
        QUEUE_FIELD_NUMBER: _ClassVar[int]
        SHARE_FIELD_NUMBER: _ClassVar[int]
        PAST_FIELD_NUMBER: _ClassVar[int]
        pool: str
        queue: str
        share: float
        past: float
        def __init__(self, pool: _Optional[str] = ..., queue: _Optional[str] = ..., share: _Optional[float] = ..., past: _Optional[float] = ...) -> None: ...
    AT_NS_FIELD_NUMBER: _ClassVar[int]
    USAGES_FIELD_NUMBER: _ClassVar[int]
    at_ns: int
    usages: _containers.RepeatedCompositeFieldContainer[UsageSampled.Usage]
    def __init__(self, at_ns: _Optional[int] = ..., usages: _Optional[_Iterable[_Union[UsageSampled.Usage, _Mapping]]] = ...) -> None: ...

class RatesSpent(_message.Message):
    __slots__ = ("full_at_ns",)
    class FullAtNsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    FULL_AT_NS_FIELD_NUMBER: _ClassVar[int]
    full_at_ns: _containers.ScalarMap[str, int]
    def __init__(self, full_at_ns: _Optional[_Mapping[str, int]] = ...) -> None: ...

class ServiceApplied(_message.Message):
    __slots__ = ("name", "queue", "owner", "generation", "version", "roles", "latest_version_ratio", "min_health_capacity", "extra_ratio", "round_ratio_down")
    class Role(_message.Message):
        __slots__ = ("template", "count")
        TEMPLATE_FIELD_NUMBER: _ClassVar[int]
        COUNT_FIELD_NUMBER: _ClassVar[int]
        template: SubmitJob
        count: int
        def __init__(self, template: _Optional[_Union[SubmitJob, _Mapping]] = ..., count: _Optional[int] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ROLES_FIELD_NUMBER: _ClassVar[int]
    LATEST_VERSION_RATIO_FIELD_NUMBER: _ClassVar[int]
    MIN_HEALTH_CAPACITY_FIELD_NUMBER: _ClassVar[int]
    EXTRA_RATIO_FIELD_NUMBER: _ClassVar[int]
    ROUND_RATIO_DOWN_FIELD_NUMBER: _ClassVar[int]
    name: str
    queue: str
    owner: str
    generation: int
    version: int
    roles: _containers.RepeatedCompositeFieldContainer[ServiceApplied.Role]
    latest_version_ratio: int
    min_health_capacity: int
    extra_ratio: int
    round_ratio_down: bool
    def __init__(self, name: _Optional[str] = ..., queue: _Optional[str] = ..., owner: _Optional[str] = ..., generation: _Optional[int] = ..., version: _Optional[int] = ..., roles: _Optional[_Iterable[_Union[ServiceApplied.Role, _Mapping]]] = ..., latest_version_ratio: _Optional[int] = ..., min_health_capacity: _Optional[int] = ..., extra_ratio: _Optional[int] = ..., round_ratio_down: _Optional[bool] = ...) -> None: ...

class ServiceDeleted(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class RoleReviewed(_message.Message):
    __slots__ = ("service", "role", "stable_revision", "launched_generation", "launched_ns", "healthy", "expected", "strikes")
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    STABLE_REVISION_FIELD_NUMBER: _ClassVar[int]
    LAUNCHED_GENERATION_FIELD_NUMBER: _ClassVar[int]
    LAUNCHED_NS_FIELD_NUMBER: _ClassVar[int]
    HEALTHY_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    STRIKES_FIELD_NUMBER: _ClassVar[int]
    service: str
    role: str
    stable_revision: str
    launched_generation: int
    launched_ns: int
    healthy: int
    expected: int
    strikes: int
    def __init__(self, service: _Optional[str] = ..., role: _Optional[str] = ..., stable_revision: _Optional[str] = ..., launched_generation: _Optional[int] = ..., launched_ns: _Optional[int] = ..., healthy: _Optional[int] = ..., expected: _Optional[int] = ..., strikes: _Optional[int] = ...) -> None: ...

class DeploymentRequested(_message.Message):
    __slots__ = ("id", "name", "queue", "owner", "template", "strategy", "count", "limit")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    STRATEGY_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    queue: str
    owner: str
    template: SubmitJob
    strategy: str
    count: int
    limit: int
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., queue: _Optional[str] = ..., owner: _Optional[str] = ..., template: _Optional[_Union[SubmitJob, _Mapping]] = ..., strategy: _Optional[str] = ..., count: _Optional[int] = ..., limit: _Optional[int] = ...) -> None: ...

class DeploymentPlanned(_message.Message):
    __slots__ = ("id", "nodes", "first_job_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    FIRST_JOB_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    nodes: _containers.RepeatedScalarFieldContainer[str]
    first_job_id: str
    def __init__(self, id: _Optional[str] = ..., nodes: _Optional[_Iterable[str]] = ..., first_job_id: _Optional[str] = ...) -> None: ...

class DeploymentFinished(_message.Message):
    __slots__ = ("id", "refusal")
    ID_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    id: str
    refusal: str
    def __init__(self, id: _Optional[str] = ..., refusal: _Optional[str] = ...) -> None: ...

class StoreCreated(_message.Message):
    __slots__ = ("name", "queue", "type", "size_bytes", "executor_id", "node_id", "created_by")
    NAME_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    EXECUTOR_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_ID_FIELD_NUMBER: _ClassVar[int]
    CREATED_BY_FIELD_NUMBER: _ClassVar[int]
    name: str
    queue: str
    type: str
    size_bytes: int
    executor_id: str
    node_id: str
    created_by: str
    def __init__(self, name: _Optional[str] = ..., queue: _Optional[str] = ..., type: _Optional[str] = ..., size_bytes: _Optional[int] = ..., executor_id: _Optional[str] = ..., node_id: _Optional[str] = ..., created_by: _Optional[str] = ...) -> None: ...

class StoreDestroyed(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class QuotaSet(_message.Message):
    __slots__ = ("queue", "quota")
    class QuotaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    QUOTA_FIELD_NUMBER: _ClassVar[int]
    queue: str
    quota: _containers.ScalarMap[str, str]
    def __init__(self, queue: _Optional[str] = ..., quota: _Optional[_Mapping[str, str]] = ...) -> None: ...

class SpotRateSet(_message.Message):
    __slots__ = ("rate",)
    RATE_FIELD_NUMBER: _ClassVar[int]
    rate: float
    def __init__(self, rate: _Optional[float] = ...) -> None: ...

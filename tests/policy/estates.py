"""Services, deployments, stores, quotas and spot together, in random lives."""

import functools
import random

from armada_py import HealthCheck, JobSpec, Role, ServiceSpec
from armada_py.events import Event, build, pb
from armada_py.events.build import NS_PER_S
from armada_py.policy.rounds import decide
from armada_py.spec.deployments import STRATEGIES, deployment_message
from armada_py.spec.services import service_message, stamp_revision
from armada_py.state.failures import error_for
from armada_py.state.states import Cause
from tests.histories import JOB_SETS, Cluster, configured, job_id, registered, submit, submits

STORAGE = {"storage/xfs": 3_000_000, "storage/total": 3_000_000}


class Estate(Cluster):
    def __init__(self, seed):
        super().__init__()
        self.rng, self.next_number, self._applied = random.Random(seed), 1, {}
        self.control(configured(prices={"cpu": 1}, spot_notice_s=5), Event(queueUpserted={"name": "other"}))
        self.control(*(registered(name, cpu=cpu, **STORAGE) for name, cpu in {"n1": 8, "n2": 12}.items()))

    def live(self, steps=50, *, crashes=True):
        """Yields each plan before it is carried out. A crash cuts some short, and others are overtaken."""
        actions = [self.apply, self.deploy, self.submit, self.submit, self.operate, self.steer, *[self.execute] * 5]
        for _ in range(steps):
            plan = decide(self.index, self.facts())
            yield plan
            self.rng.choice([*actions, *[lambda: None] * 20])()
            if crashes and self.rng.random() < 0.1:
                del plan.sequences[1:]
            self.carry_out(plan)
            self.rng.choice(actions)()

    def apply(self):
        rng, name = self.rng, self.rng.choice(["u", "web"])
        if rng.random() < 0.1:
            return self.control(Event(serviceDeleted={"name": name}))
        role = Role(
            JobSpec(f"v{rng.randrange(3)}", cpu=0.5), rng.randrange(4), HealthCheck(command="true", patience=20)
        )
        applied = service_message(
            ServiceSpec(name, {"main": role}, "other", rng.choice([50, 100]), rng.choice([50, 100]))
        )
        stamp_revision(applied.roles[0].template)
        old = self.state.control.services.get(name)
        applied.owner, applied.generation = "ann", old.generation + 1 if old else 1
        applied.version, self._applied[name] = applied.generation, applied
        return self.control(Event(serviceApplied=applied))

    def apply_stalled_again(self):
        for service in list(self.state.control.services.values()):
            if any(roll.is_stalled for roll in self.index.services.rolls((service.queue, service.name))):
                again = self._applied[service.name]
                again.generation += 1
                self.control(Event(serviceApplied=again))

    def deploy(self):
        rng = self.rng
        request = deployment_message(
            "v", JobSpec("true"), rng.randint(1, 3), rng.choice(STRATEGIES), rng.randrange(3), "default"
        )
        request.id, request.owner = job_id(10**6 + len(self.messages)), "ann"
        self.control(Event(deploymentRequested=request))

    def submit(self):
        rng, store = self.rng, self.rng.choice(["aa", "bb"])
        lines = [
            "jobdw type=xfs capacity=1MB",
            "create_persistent type=xfs capacity=2MB",
            "persistentdw",
            "destroy_persistent",
        ]
        spec = rng.choice(
            [
                *({"directives": f"#DW {line} name={store}"} for line in lines),
                {"spot_price_limit": 2, "spot_protection": rng.choice([0, 30]), "cpu": 4, "requeue_if_preempted": True},
                {"cpu": rng.choice([1, 6]), "array": 2},
            ]
        )
        if self.next_number > 1 and rng.random() < 0.2:
            spec["after_any"] = job_id(rng.randrange(1, self.next_number))
        events = submits(self.next_number, **spec)
        self.next_number += len(events)
        self.publish(*events, job_set=rng.choice(JOB_SETS[:2]))

    def operate(self):
        rng = self.rng
        self.now_ns += rng.choice([1, 25]) * NS_PER_S
        quota = Event(quotaSet={"queue": "default", "quota": rng.choice([{}, {"cpu": "30"}, {"jobs": "8"}])})
        self.control(rng.choice([quota, Event(spotRateSet={"rate": rng.choice([0.1, 0.9])})]))

    def steer(self):
        if live := [job for job in self.jobs.values() if not job.state.ended]:
            job = self.rng.choice(live)
            events = [
                build.cancel(job.id, hurry=self.rng.random() < 0.5),
                build.resize(job.id, job.version + 1, submit(0, cpu=2).submitJob),
            ]
            self.about(job, self.rng.choice([*events, *(build.restart(job.id, run.id, 1) for run in job.live_runs)]))

    def execute(self, *, is_kind=False):
        for job, run in self.live_runs:
            chance = 1 if is_kind else self.rng.random()
            if run.stop:
                self.about(job, build.run_cancelled(job.id, run.id))
            elif chance < 0.1:
                self.about(job, build.run_failed(job.id, run.id, error_for(Cause.ERROR, "oops")))
            elif job.shape.terms.replica and (
                not job.progress.healthy or run.restarts > job.progress.restarts or chance < 0.2
            ):
                told = {"stamp": self.now_ns, "healthy": chance > 0.3, "restarts": run.restarts}
                self.about(job, Event(jobRunProgressed=pb.JobRunProgressed(job_id=job.id, run_id=run.id, **told)))
            elif not job.shape.terms.replica and chance > 0.6:
                self.about(job, build.run_succeeded(job.id, run.id))


@functools.cache
def lived(seed):
    estate = Estate(seed)
    list(estate.live(crashes=False))
    return estate.messages

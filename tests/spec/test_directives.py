import re

import pytest

from armada_py import InvalidInputError, JobSpec
from armada_py.client.submitting import Submission, requests_for
from armada_py.spec.files import load_job_file
from armada_py.spec.submit import templates
from armada_py.spec.terms import terms_of

TMP = "#DW jobdw type=xfs capacity=10GiB name=my-tmp"


def lines_of(command, **more):
    return list(next(templates(JobSpec(command, **more))).options.directives)


def test_storage_is_a_resource_and_lustre_is_shared_by_a_gang():
    job = JobSpec("true", gang=4, directives=[TMP, "#DW jobdw  name=all capacity=1TB type=lustre profile=x"])
    needs = dict(terms_of(next(templates(job)).SerializeToString()).requirements.resources)
    sizes = {name: milli // 1000 for name, milli in needs.items() if name != "cpu"}
    assert sizes == {"storage/xfs": 10_737_418_240, "storage/lustre": 250 * 10**9, "storage/total": 260_737_418_240}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("jobdw type=xfs", 'does not begin with "#DW "'),
        ("#DW", '"" is not a command'),
        ("#DW jobdv name=ab", 'Did you mean "jobdw"?'),
        ("#DW jobdw type=xfs name=ab", "jobdw needs capacity="),
        ("#DW persistentdw name=ab name=cd", "the key name is repeated"),
        ("#DW persistentdw name=ab profile=x", 'persistentdw has no key "profile"'),
        ("#DW persistentdw name=a b", 'write "b" as key=value'),
        *((f"#DW persistentdw name={name}", "is not 2 to 63 lower-case") for name in ("a", "Ab", "1a", "a_b", "../a")),
        ("#DW jobdw type=ext4 capacity=1GB name=ab", "is not one of raw, xfs, gfs2, lustre"),
        *(
            (f"#DW jobdw type=xfs capacity={size} name=ab", "is not a whole number")
            for size in ("1.5GB", "0GB", "1", "1gb")
        ),
        (f"#DW jobdw type=xfs capacity={10**17}TB name=ab", "is too large"),
        (TMP, 'an earlier jobdw has the name "my-tmp" too'),
        ("#DW copy_in source=/a destination=/b", "does not begin with a $DW_JOB_"),
        ("#DW copy_out source=$DW_JOB_my-tmp destination=/b", 'Did you mean "DW_JOB_my_tmp"?'),
        (
            "#DW copy_out source=$DW_JOB_my_tmp destination=$HOME/b",
            'no directive of this job gives the variable "HOME"',
        ),
        ("#DW copy_out source=$DW_JOB_my_tmp/*.txt destination=/b", "no shell expands"),
        ("#DW copy_out source=$DW_JOB_my_tmp destination=~/b", "no shell expands"),
        ("#DW copy_in source=/a destination=$DW_JOB_my_tmp/../b", "leaves its storage"),
    ],
)
def test_a_wrong_directive_is_named_with_its_line(write, line, cause):
    with pytest.raises(InvalidInputError, match=rf"^jobs.yaml:5: jobs\[0\].directives\[1\]: .*{re.escape(cause)}"):
        load_job_file(write(f"jobs:\n- command: x\n  directives:\n  - '{TMP}'\n  - '{line}'"))


def test_a_directive_that_yaml_took_for_a_comment_is_not_passed_over(write):
    with pytest.raises(InvalidInputError, match="put a directive in quotes"):
        load_job_file(write(f"jobs:\n- command: x\n  directives:\n  - {TMP}"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("start", ["", " " * 20 + "\n"])
def test_only_the_head_of_a_script_counts_however_the_script_is_given(write, encoding, start):
    script = f"{start}#!/bin/sh\r\n\r\n# A comment\r\n#DWARF\r\n{TMP}\r\necho\r\n#DW nonsense\r\n"
    name = write(script.encode(encoding), "job.sh")
    commands = [script, ["sh", "-c", script], f"./{name} 1", [f"./{name}"], ["bash", name], f"sh {name}"]
    commands += [
        ["bash", "-euo", "pipefail", name],
        f"python3.11 -u {name}",
        f"env A=1 ./{name}",
        ["sh", "-ec", script],
    ]
    assert [lines_of(command) for command in commands] == [[TMP]] * len(commands)
    assert (lines_of(script, directives=TMP), lines_of(["cat", name]), lines_of("./absent.sh")) == ([TMP], [], [])


def test_jobs_that_differ_only_in_their_scripts_keep_their_own_directives():
    jobs = [JobSpec(command) for command in ("true", f"{TMP}\ntrue", "false")]
    [request] = requests_for([Submission("q", "s", jobs)])
    assert [len(event.submitJob.options.directives) for event in request.sequences()[0].events] == [0, 1, 0]


def test_a_wrong_line_of_a_script_is_quoted():
    with pytest.raises(
        InvalidInputError, match='command: in the script\'s line "#DW persistentdw": persistentdw needs'
    ):
        lines_of("#DW persistentdw\ntrue")

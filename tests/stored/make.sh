#!/bin/sh
# Store a small ledger with this version of Jobledger, for every later version to open.
# Run it once for each release that adds a migration or an event version: make.sh VERSION
set -eu
[ -n "${INSIDE:-}" ] || exec unshare --user --map-root-user --uts env -i INSIDE=1 \
    PATH=/usr/bin:/bin JOBLEDGER="$(command -v jobledger)" sh "$0" "$@"

hostname example
out=$(realpath "$(dirname "$0")")/$1
mkdir "$out" /tmp/stored-ledger
cd /tmp/stored-ledger
export JOBLEDGER_HOME=$PWD/home
jl() { "$JOBLEDGER" "$@"; }
trap 'jl db stop; rm -r /tmp/stored-ledger' EXIT

echo 'some input' > in.txt
printf '#!/bin/sh\n#SBATCH --time=5 --array=1-3%%2\necho "task $SLURM_ARRAY_TASK_ID"\n' > array.sh
echo '{"function": "math:hypot", "args": [3, 4], "labels": {"é": "ü"}}' > function.json
said='user=ann group=lab jobname=fit queue=short ctime=1700000000 start=1700000060'
cat > accounting <<LOG
11/14/2023 22:13:20;Q;7.server;queue=short
11/14/2023 22:24:20;E;7.server;$said Resource_List.ncpus=4 end=1700000660 Exit_status=0 resources_used.cput=00:20:00
LOG
echo '11/14/2023 22:30:00;D;8.server;requestor=ann@login' > mistake

jl policy set backoff=0s
jl submit --key first --input in.txt --output out.txt -- sh -c 'tee out.txt < in.txt'
jl submit --input missing.txt -- true || true
jl submit --retries 1 -- sh -c 'echo "attempt $JOBLEDGER_ATTEMPT"; exit 3'
jl submit --after 3 -- true
jl submit --site local array.sh
jl submit function.json
jl submit -- true
jl cancel 7 --reason 'not needed'
jl submit --hold -- echo released
jl submit --after 8 -- echo after
jl worker --until-idle
jl import accounting mistake --site far --timezone UTC
jl import --retract mistake

jl checkpoint > "$out/checkpoint.json"
jl list --json > "$out/jobs.jsonl"
jl audit --json > "$out/events.jsonl"
jl export "$out/export"
chmod 644 "$out/export"
pg_dump --inserts --no-owner --no-privileges "$(jl db url)" |
    grep -v '^\\\|^--\|^$\|^SET transaction_timeout' > "$out/dump.sql"

# What the scheduler runs, after lines that set jl_root, jl_token and jl_id, and define jl_hosts.
# It holds no user's text: that is data in the attempt's `plan`, which parcel.py writes.

jl_dir=$jl_root/jobs/$jl_token

jl_mark() { : >"$jl_root/marks/$jl_token,$1"; }

# The job's processes, even those that have left its process group.
jl_signal() {
    local files pids
    files=$(grep -lszxF "JOBLEDGER_REMOTE=$jl_token" /proc/[0-9]*/environ)
    pids=${files//[!0-9$'\n']/}
    # shellcheck disable=SC2086
    [ -n "$pids" ] && { kill "-$1" $pids || true; }
} 2>/dev/null

# Waits for at most so many tenths of a second.
jl_end_all() {
    local left=$1
    jl_signal TERM || return
    while ((left-- > 0)) && jl_signal 0; do sleep 0.1; done
    jl_signal KILL
}

# Gives a descriptor a pipe to the ledger's copy of a stream, and to the job's own file if any.
jl_open() {
    local descriptor=$1 kept=$2 own=$3 appends=$4
    own=${own//$'\1'/$SLURM_JOB_ID}
    own=${own//$'\2'/${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}}
    case $own in
    /dev/stdout | /dev/fd/1) kept=$jl_dir/job.0.stdout own= ;;
    /dev/stderr | /dev/fd/2) kept=$jl_dir/job.0.stderr own= ;;
    /dev/null) kept=/dev/null own= ;;
    esac
    if [ -z "$own" ]; then
        eval "exec $descriptor>>\"\$kept\""
        return
    fi
    mkdir -p -- "${own%/*}/" && : >>"$own" || return
    [ -n "$appends" ] || : >"$own"
    mkfifo "$jl_dir/pipe$descriptor" || return
    (
        trap '' TERM INT HUP USR1 USR2
        exec tee -a -- "$own" <"$jl_dir/pipe$descriptor" >>"$kept" 6<&- 7>&- 8>&-
    ) &
    jl_copiers+=($!)
    eval "exec $descriptor>\"\$jl_dir/pipe$descriptor\""
}

jl_prepare() {
    cd -- "$jl_directory" && exec 6<"${jl_stdin:-/dev/null}" || return
    jl_open 7 "$jl_dir/job.0.stdout" "$jl_stdout" "$jl_appends_stdout" || return
    if [ -n "$jl_stderr" ] && [ "$jl_stderr" = "$jl_stdout" ]; then
        exec 8>&7
    else
        jl_open 8 "$jl_dir/job.0.stderr" "$jl_stderr" "$jl_appends_stderr" || return
    fi
    # A PBS script's node file, under another scheduler.
    if [ -s "$jl_dir/nodes" ]; then
        local -a lines hosts
        mapfile -t lines <"$jl_dir/nodes"
        mapfile -t hosts < <(jl_hosts)
        for ((jl_n = 0; ${#hosts[@]} && jl_n < ${#lines[@]}; jl_n++)); do
            lines[jl_n]=${hosts[jl_n * ${#hosts[@]} / ${#lines[@]}]}
        done
        printf '%s\n' "${lines[@]}" >"$jl_dir/nodes"
    fi
}

jl_become() {
    echo "$BASHPID" >"$jl_dir/pid"
    exec <&6 >&7 2>&8 6<&- 7>&- 8>&-
    local -a jl_unusual=()
    export JOBLEDGER_REMOTE=$jl_token
    set -- "${jl_plan[@]}"
    while [ -n "$1" ]; do
        jl_pair=$1
        [[ $jl_pair != SLURM_ARRAY_JOB_ID=$'\2' ]] ||
            jl_pair=SLURM_ARRAY_JOB_ID=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}
        case $jl_pair in
        # Bash would work these out as sums, or take them for its own.
        RANDOM=* | SRANDOM=* | SECONDS=* | OPTIND=* | HISTCMD=* | LINENO=* | BASHPID=* | jl_*=*)
            jl_unusual+=("$jl_pair")
            ;;
        *=*) export -- "$jl_pair" 2>/dev/null || jl_unusual+=("$jl_pair") ;;
        *) unset -- "$jl_pair" ;;
        esac
        shift
    done
    shift
    # A script's `#!` line may name a shell that this cluster keeps elsewhere.
    [[ $1 == /*sh && ! -e $1 && $2 == "$jl_dir/script" ]] && set -- "${1##*/}" "${@:2}"
    exec /usr/bin/env -- "${jl_unusual[@]}" "$@"
}

# In a process group of its own, so that it starts the job with no signal ignored.
jl_run() {
    trap : TERM INT HUP USR1 USR2
    local -a jl_copiers=()
    [ -z "$jl_umask" ] || umask "$jl_umask"
    if ! jl_prepare 2>"$jl_dir/unprepared"; then
        exec 7>&- 8>&-
        return 126
    fi
    rm -f "$jl_dir/unprepared"
    # Only by what bash then says can a signal be told from an exit status above 128.
    { (jl_become); } 2>"$jl_dir/signalled"
    local status=$?
    : >"$jl_dir/exited"
    exec 7>&- 8>&-
    if [ -e "$jl_dir/told" ]; then jl_end_all 0; else jl_end_all 20; fi
    times >"$jl_dir/times"
    # A process that was not found may hold a pipe open.
    for ((jl_n = 0; ${#jl_copiers[@]} && jl_n < 600; jl_n++)); do
        [ -n "$(jobs -rp)" ] || break
        sleep 0.05
    done
    return $status
}

jl_forward() { kill "-$1" "$(<"$jl_dir/pid")"; } 2>/dev/null

jl_is_running() { [ ! -e "$jl_dir/exited" ]; }

# Of all the jobs that may have been made for an attempt, one makes this directory.
if ! mkdir "$jl_dir/claim"; then
    for jl_file in "$jl_root/marks/$jl_token,began,"*",$jl_id"; do
        [ -e "$jl_file" ] && jl_mark again
    done
    exit 0
fi

trap ': >"$jl_dir/told"' TERM
for jl_name in INT HUP USR1 USR2; do
    # shellcheck disable=SC2064
    trap "jl_forward $jl_name" $jl_name
done
jl_mark "began,$(date +%s%6N),$jl_id"

jl_plan=()
{
    for jl_name in directory stdin stdout stderr appends_stdout appends_stderr umask walltime \
        warning warning_after; do
        IFS= read -rd '' "jl_$jl_name"
    done
    while IFS= read -rd '' jl_word; do jl_plan+=("$jl_word"); done
} <"$jl_dir/plan" || exit
rm -f "$jl_dir/plan"

set -m
jl_run &
jl_runner=$!
jl_timers=()
if [ -n "$jl_walltime" ]; then
    (
        sleep "$jl_walltime" && jl_is_running || exit
        : >"$jl_dir/overdue"
        kill -TERM -- "-$jl_runner"
        sleep 5
        jl_signal KILL
        jl_forward KILL
    ) &
    jl_timers+=("-$!")
fi
if [ -n "$jl_warning" ]; then
    (sleep "$jl_warning_after" && jl_is_running && jl_forward "$jl_warning") &
    jl_timers+=("-$!")
fi
set +m

# A trap interrupts `wait`.
until wait $jl_runner; jl_status=$?; ! kill -0 $jl_runner 2>/dev/null; do :; done
wait $jl_runner 2>/dev/null
jl_again=$?
((jl_again == 127)) || jl_status=$jl_again
disown -a
kill -KILL -- "-$jl_runner" "${jl_timers[@]}" 2>/dev/null

jl_flags=
((jl_status > 128)) && { [ -s "$jl_dir/signalled" ] || jl_is_running; } && jl_flags+=s
[ -e "$jl_dir/told" ] && jl_flags+=t
[ -e "$jl_dir/overdue" ] && jl_flags+=w
[ -s "$jl_dir/unprepared" ] && jl_flags+=u
jl_mark "ended,$(date +%s%6N),$jl_status,$jl_flags"

# The scheduler's own records should say what the ledger's do.
if [[ $jl_flags == s* ]]; then
    ulimit -c 0
    trap - TERM INT HUP USR1 USR2
    kill "-$((jl_status - 128))" $$
fi
exit "$jl_status"

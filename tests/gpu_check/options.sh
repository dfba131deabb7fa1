# The checks, and the options that choose and run them. The script that sources this defines `usage`.
# shellcheck shell=bash disable=SC2034 # that script uses the variables

# Each part fits in one command of under ten minutes.
PARTS=(basics models benchmark uneven)
PART_SECONDS=570
declare -A CHECKS_OF=(
    [basics]="libraries backend parity bits kernels nccl"
    [models]="cudnn reference learning"
    [benchmark]="benchmark"
    [uneven]="uneven")

# The seconds that the checks before it must leave to each one.
declare -A RESERVED=([libraries]=20 [backend]=30 [parity]=60 [bits]=60 [kernels]=120 [nccl]=150
    [cudnn]=120 [reference]=300 [learning]=90 [benchmark]=480 [uneven]=480)

RUN_USAGE="[--rehearse] [--report FILE] [--seconds N] [CHECK...]"

list_checks() {
    local part
    echo "A CHECK is one of these parts, or a check in it:"
    for part in "${PARTS[@]}"; do
        printf '    %-10s %s\n' "$part" "${CHECKS_OF[$part]}"
    done
}

refuse() {
    echo "$*" >&2
    usage >&2
    exit 2
}

is_chosen() {
    [[ " ${checks[*]} " == *" $1 "* ]]
}

# Sets `checks`, in the order in which they run, and a variable for each option.
parse_run_options() {
    local part check parts=0
    names=() checks=() dry_run="" report="" seconds="" system_libraries=""
    while (($#)); do
        case $1 in
        --help) usage && exit ;;
        --rehearse) dry_run=yes ;;
        --system-libraries) system_libraries=yes ;;
        --report)
            [[ ${2:-} && $2 != --* ]] || refuse "--report needs a path"
            report=$(realpath --canonicalize-missing -- "$2") && shift
            ;;
        --seconds)
            [[ ${2:-} =~ ^[1-9][0-9]{0,8}$ ]] || refuse "--seconds needs a positive whole number"
            seconds=$2 && shift
            ;;
        *)
            [[ $1 && ${CHECKS_OF[$1]:-}${RESERVED[$1]:-} ]] || refuse "There is no option or check '$1'"
            names+=("$1")
            ;;
        esac
        shift
    done

    local wanted=" ${names[*]:-${PARTS[*]}} " before
    for part in "${PARTS[@]}"; do
        before=${#checks[@]}
        for check in ${CHECKS_OF[$part]}; do
            [[ $wanted != *" $part "* && $wanted != *" $check "* ]] || checks+=("$check")
        done
        parts=$((parts + (${#checks[@]} > before)))
    done
    seconds=${seconds:-$((parts * PART_SECONDS))}
}

# Example rules for `whycpu serve`. Ratios are taken of summed counters: a mean of ratios would weigh an idle
# CPU like a busy one.
groups:
  - name: whycpu-recording
    rules:
      - record: instance:whycpu_instructions_per_cycle:ratio_rate5m
        expr: >
          sum without (cpu, event) (rate(whycpu_instructions_total[5m]))
          / sum without (cpu, event) (rate(whycpu_cycles_total[5m]))
      - record: instance:whycpu_branch_misses:ratio_rate5m
        expr: >
          sum without (cpu, event) (rate(whycpu_branch_misses_total[5m]))
          / sum without (cpu, event) (rate(whycpu_branches_total[5m]))
      - record: instance:whycpu_context_switches_per_cpu:rate5m
        expr: avg without (cpu, event) (rate(whycpu_context_switches_total[5m]))
      - record: instance_event:whycpu_event_running:ratio_rate5m
        expr: >
          sum without (cpu) (rate(whycpu_event_running_seconds_total[5m]))
          / sum without (cpu) (rate(whycpu_event_enabled_seconds_total[5m]))
      - record: cgroup:whycpu_cpus_used:rate5m
        expr: sum without (event) (rate(whycpu_cgroup_task_clock_seconds_total[5m]))

  - name: whycpu-alerts
    rules:
      - alert: InstructionsPerCycleHalved
        expr: >
          instance:whycpu_instructions_per_cycle:ratio_rate5m
          < 0.5 * avg_over_time(instance:whycpu_instructions_per_cycle:ratio_rate5m[1d])
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} does half its usual work in each cycle; try `whycpu stat -a -M cache`"
      - alert: ContextSwitchStorm
        expr: instance:whycpu_context_switches_per_cpu:rate5m > 100000
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} switches threads over 100,000 times a second on each CPU"
      - alert: CounterStarved
        expr: instance_event:whycpu_event_running:ratio_rate5m < 0.05
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.event }} on {{ $labels.instance }} is counted under 5% of the time; serve fewer events"
      - alert: PmuLost
        expr: whycpu_pmu_present == 0 and max_over_time(whycpu_pmu_present[1d]) == 1
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} no longer has hardware counters"

#!/bin/busybox sh
# shellcheck shell=dash
# The first process of the guest that guest.sh boots: runs the script, and sends back the files that it wrote.
/bin/busybox --install -s /bin
export PATH=/bin:/work HOME=/tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
# The kernel gives new cgroups the perf_event controller only after a first change here.
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
ifconfig lo up
echo 'root:x:0:0::/tmp:/bin/sh' >/etc/passwd
echo 'user:x:1000:1000::/tmp:/bin/sh' >>/etc/passwd
chmod 1777 /tmp /work
chmod 755 /

cd /work || exit
rm -f stdout stderr status
find . -type f >/tmp/given
sh -e script.sh </dev/null >stdout 2>stderr
echo $? >status
xargs rm -f </tmp/given
echo BEGIN RESULTS
tar -cz . | base64
echo END RESULTS
poweroff -f

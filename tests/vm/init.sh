#!/busybox sh
# shellcheck shell=sh
# The guest's first process: mounts the host's shares, runs each step, and powers off.
/busybox mkdir -p /applets /proc /sys /dev /tmp /usr /share /opt /etc
/busybox --install -s /applets
export PATH=/opt:/applets:/usr/bin:/usr/sbin HOME=/tmp LANG=C.UTF-8
for folder in bin sbin lib lib64; do
    ln -s "usr/$folder" "/$folder"
done

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir -p /dev/pts
mount -t devpts devpts /dev/pts
mount -t cgroup2 cgroup2 /sys/fs/cgroup
# As systemd does. Until a controller is on, new cgroups lack even the implicit perf_event one.
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
for module in /modules/*; do
    insmod "$module"
done
options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$options,ro,cache=loose" usr /usr
mount -t 9p -o "$options" share /share

printf 'root:x:0:0::/tmp:/applets/sh\nnobody:x:65534:65534::/tmp:/applets/sh\n' >/etc/passwd
printf 'root:x:0:\nnogroup:x:65534:\n' >/etc/group
chmod 755 /
chmod 1777 /tmp
cp /share/files/* /opt
# Emulated interrupts are slow, and the kernel would answer by lowering the sampling rate.
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent

cd /tmp || exit
for step in /share/steps/*.sh; do
    cat /share/helpers.sh "$step" >/step.sh
    sh -e /step.sh </dev/null >/step.out 2>/step.err
    status=$?
    mv /step.out "${step%.sh}.out"
    mv /step.err "${step%.sh}.err"
    echo "$status" >"${step%.sh}.status"
done
sync
poweroff -f

//! The fields that the API server fills into a pod template, and that its manifest therefore lacks.

use serde_json::Value;

use crate::model::drop_nulls;

/// The template as its author wrote it, without the fields that the API server or kubectl added.
pub fn written(mut template: Value) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(entries) => {
                entries.retain(|key, value| !is_filled_in(key, value));
                entries.values_mut().for_each(strip);
            }
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    drop_nulls(&mut template);
    strip(&mut template);
    template
}

fn is_filled_in(key: &str, value: &Value) -> bool {
    match key {
        "imagePullPolicy"
        | "serviceAccount"
        | "hostPort"
        | "divisor"
        | "job-name"
        | "controller-uid"
        | "kubectl.kubernetes.io/restartedAt" => true,
        "terminationMessagePath" => value == "/dev/termination-log",
        "terminationMessagePolicy" => value == "File",
        "dnsPolicy" => value == "ClusterFirst",
        "restartPolicy" => value == "Always",
        "schedulerName" => value == "default-scheduler",
        "terminationGracePeriodSeconds" => value == 30,
        "protocol" => value == "TCP",
        "scheme" => value == "HTTP",
        "path" => value == "/",
        "timeoutSeconds" | "successThreshold" => value == 1,
        "periodSeconds" => value == 10,
        "failureThreshold" => value == 3,
        "defaultMode" => value == 0o644,
        "expirationSeconds" => value == 3600,
        "apiVersion" => value == "v1",
        "volumeMode" => value == "Filesystem",
        _ => key.starts_with("batch.kubernetes.io/"),
    }
}

//! OpenTofu with the Kubernetes provider.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::{ControlPlane, Outcome, Run, tool};

/// One working directory, with its state.
pub struct Tofu<'a> {
    plane: &'a ControlPlane,
    folder: String,
}

impl<'a> Tofu<'a> {
    pub fn init(plane: &'a ControlPlane, name: &str) -> Self {
        let tofu = Self {
            plane,
            folder: format!("tofu/{name}"),
        };
        let plugins = plugins();
        let provider = json!({
            "terraform": {"required_providers": {"kubernetes": {"source": provider_source(&plugins)}}},
            "provider": {"kubernetes": {"config_path": plane.kubeconfig}},
        });
        tofu.write("provider", &provider);
        tofu.command("init")
            .arg("-plugin-dir")
            .arg(plugins)
            .succeed();
        tofu
    }

    /// Applies `resources`, which is the `resource` block of a configuration in JSON syntax.
    pub fn apply(&self, resources: &Value) -> Outcome {
        self.write("main", &json!({"resource": resources}));
        self.command("apply -auto-approve").run()
    }

    fn write(&self, name: &str, configuration: &Value) {
        self.plane.scratch.write(
            &format!("{}/{name}.tf.json", self.folder),
            format!("{configuration:#}"),
        );
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.plane.aim(tool("deploy", "tofu"), arguments);
        command
            .args(["-input=false", "-no-color"])
            .env_remove("TF_CLI_CONFIG_FILE")
            .current_dir(self.plane.scratch.path(&self.folder));
        command
    }
}

fn plugins() -> PathBuf {
    Path::new(tool("deploy", "tofu").get_program())
        .ancestors()
        .nth(2)
        .unwrap()
        .join("plugins")
}

/// The provider's source address, read from its folder, because its host is not OpenTofu's default registry.
fn provider_source(plugins: &Path) -> String {
    let host = fs::read_dir(plugins).unwrap().next().unwrap().unwrap();
    format!("{}/hashicorp/kubernetes", host.file_name().display())
}

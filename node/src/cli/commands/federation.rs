//! `compeer federation`: prints the rules, and what each member does for the archive.

use anyhow::Result;
use compeer_peering::{Age, mesh::Presence};

use super::steward::outcome_of;
use crate::{
    cli::{connection::Connection, terminal::Output},
    service::{keeping, operations::federation::FederationRequest, text::counted},
};

pub(crate) async fn run(node: &mut Connection, request: FederationRequest, output: Output) -> Result<()> {
    let status = node.call(request).await?;
    if let Some(vote) = status.vote.as_ref().filter(|vote| !vote.decided) {
        return output.show_as(&status, outcome_of(vote));
    }
    let rules = status.keeping.rules;
    let stewards: Vec<_> = status.stewards.iter().map(|key| status.names[key].as_str()).collect();
    let mut lines = vec![
        format!("Founder   {}", status.names[&status.founder]),
        format!("Stewards  {}", if stewards.is_empty() { "none".into() } else { stewards.join(", ") }),
        format!(
            "Rules     {} of each article, and a grace period of {}",
            keeping::copies(rules.copies),
            Age::from(rules.grace())
        ),
    ];
    lines.extend(
        keeping::assessments(&status.keeping).iter().map(|assessment| format!("Copies    {}", assessment.text)),
    );
    for member in &status.keeping.members {
        let pledge = member
            .pledge
            .as_ref()
            .map_or("no pledge".into(), |pledge| format!("pledges {}", keeping::size(pledge.space)));
        let zone = member
            .pledge
            .as_ref()
            .and_then(|pledge| pledge.zone.as_ref())
            .map_or(String::new(), |zone| format!(" in zone {zone}"));
        let held = member
            .articles
            .map_or("not heard from yet".into(), |count| format!("holds about {}", counted(count, "article")));
        let presence = match member.presence {
            Presence::Away => ", away",
            Presence::Gone => ", away past the grace period",
            Presence::Failed => ", failed its last audit",
            _ => "",
        };
        lines.push(format!("Member    {}: {pledge}{zone}, {held}{presence}", status.names[&member.node]));
    }
    if status.names.len() == 1 {
        lines.push("This node is alone. It is its own founder, until it joins a federation.".into());
    }
    output.show_as(&status, lines.join("\n"))
}

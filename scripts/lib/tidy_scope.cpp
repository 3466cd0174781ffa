// A plugin for clang-tidy 19, which otherwise spends most of its time on finding faults in system headers, only to hide
// them. With this its checks start from the project's own declarations, and still see all that those refer to.
#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

namespace {

/// bugprone-forward-declaration-namespace compares the project's classes with these.
void add_plain_classes(clang::Decl* declaration, std::vector<clang::Decl*>& scope) {
  if (llvm::isa<clang::NamespaceDecl, clang::LinkageSpecDecl>(declaration)) {
    for (clang::Decl* inner : llvm::cast<clang::DeclContext>(declaration)->decls()) add_plain_classes(inner, scope);
  } else if (declaration->getKind() == clang::Decl::CXXRecord &&
             declaration->getLexicalDeclContext()->isFileContext()) {
    scope.push_back(declaration);
  }
}

class Narrower : public clang::ASTConsumer {
  void HandleTranslationUnit(clang::ASTContext& context) override {
    std::vector<clang::Decl*> scope;
    for (clang::Decl* declaration : context.getTranslationUnitDecl()->decls()) {
      const clang::SourceLocation place = declaration->getLocation();
      if (place.isValid() && context.getSourceManager().isInSystemHeader(place)) {
        add_plain_classes(declaration, scope);
      } else {
        scope.push_back(declaration);
      }
    }
    context.setTraversalScope(scope);
  }
};

class Plugin : public clang::PluginASTAction {
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance&, llvm::StringRef) override {
    return std::make_unique<Narrower>();
  }
  bool ParseArgs(const clang::CompilerInstance&, const std::vector<std::string>&) override { return true; }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<Plugin> registration("tidy-scope", "Leaves out system headers");

}  // namespace
